// Package fakes holds test-only stand-ins for NVIDIA's libraries, which
// fakes.mk builds. These tests show that they catch what they claim to.
package fakes

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

func TestCUDAStrictness(t *testing.T) {
	program := testenv.Built(t, "fakes/cuda-misuse")
	const illegalAddress = "outside device and pinned memory\nCUDA_ERROR_ILLEGAL_ADDRESS"
	for misuse, want := range map[string]string{
		"right-shuffle":    "fine",
		"right-barrier":    "fine",
		"right-sibling":    "fine",
		"no-barrier":       "wrong data",
		"no-sync":          "wrong data",
		"host-touch":       "segmentation fault",
		"pinned-overrun":   "segmentation fault",
		"overrun":          illegalAddress,
		"underrun":         illegalAddress,
		"freed":            illegalAddress,
		"host-pointer":     illegalAddress,
		"copy-overrun":     "leaves its allocation",
		"misaligned":       "CUDA_ERROR_MISALIGNED_ADDRESS",
		"sticky-fault":     "CUDA_ERROR_MISALIGNED_ADDRESS",
		"outside-mask":     "from a lane outside the mask",
		"omitted-caller":   "omits the caller",
		"exited-lane":      "thread 5: divergent shuffle",
		"two-shuffles":     "divergent shuffle",
		"half-barrier":     "divergent __syncthreads",
		"stale-load":       "a read-only load after a wait",
		"no-context":       "CUDA_ERROR_INVALID_CONTEXT",
		"own-handle":       "CUDA_ERROR_INVALID_CONTEXT",
		"small-export":     "part of a 2 MiB block",
		"empty-allocation": "CUDA_ERROR_INVALID_VALUE",
	} {
		t.Run(misuse, func(t *testing.T) {
			command := exec.CommandContext(t.Context(), program, misuse)
			command.Dir = t.TempDir() // for any core file
			command.Env = append(os.Environ(), testenv.FakeGPUEnv(t)...)
			output, err := command.CombinedOutput()
			if got := fmt.Sprintf("%s(%v)", output, err); !strings.Contains(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}
