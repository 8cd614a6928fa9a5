package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// Fakes returns the folder of the stand-ins for NVIDIA's libraries, or ends the
// test as Missing does.
func Fakes(t testing.TB) string {
	t.Helper()
	return filepath.Dir(Built(t, filepath.Join("fakes", "libcuda.so.1")))
}

// FakeGPUEnv returns the settings that, added to a new process's environment,
// give it eight healthy emulated GPUs whatever the machine has. Later settings
// can plant faults: see internal/fakes/fakes.h.
func FakeGPUEnv(t testing.TB) []string {
	t.Helper()
	path := Fakes(t)
	if inherited := os.Getenv("LD_LIBRARY_PATH"); inherited != "" {
		path += ":" + inherited
	}
	return []string{
		"LD_LIBRARY_PATH=" + path, "CUDA_VISIBLE_DEVICES=0,1,2,3,4,5,6,7",
		"FAKE_GPU_FAULTS=", "FAKE_GPU_MEMORY=", "FAKE_GPU_CAPABILITY=", "FAKE_NVML_SICK_GPU=",
	}
}

// CUDAHeaders returns the folder of the real cuda.h, or ends the test as
// Missing does.
func CUDAHeaders(t testing.TB) string {
	t.Helper()
	return filepath.Dir(Built(t, filepath.Join("cuda", "headers", "cuda.h")))
}
