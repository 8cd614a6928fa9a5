package backends

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"epbench/internal/device"
	"epbench/internal/device/cpu"
	"epbench/internal/device/cuda"
)

// OpenDevice opens the GPU with a UUID, or the CPU if that is empty.
func OpenDevice(gpu string) (device.Device, error) {
	if gpu == "" {
		return cpu.Open()
	}
	return cuda.Open(gpu)
}

// GPUs are what a task can see.
type GPUs struct {
	Visible  []cuda.GPU
	Emulated bool
	// WhyNone explains an empty list, and Granted is the sign, if any, that it
	// should not have been empty.
	WhyNone, Granted string
}

// FindGPUs asks the driver, if there is one.
func FindGPUs() GPUs {
	visible, err := cuda.List()
	if err == nil {
		return GPUs{Visible: visible, Emulated: cuda.Emulated()}
	}
	return GPUs{WhyNone: err.Error(), Granted: signOfGPUs(err)}
}

func signOfGPUs(listErr error) string {
	none := []string{"", "-1", "NoDevFiles"}
	if value, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set {
		if slices.Contains(none, value) {
			return "" // hidden on purpose
		}
		return "CUDA_VISIBLE_DEVICES=" + value
	}
	if value := os.Getenv("SLURM_GPUS_ON_NODE"); value != "" && value != "0" {
		return "SLURM_GPUS_ON_NODE=" + value
	}
	// A cgroup leaves the files of GPUs that it denies, so they must open.
	files, _ := filepath.Glob("/dev/nvidia[0-9]*")
	for _, path := range files {
		if file, err := os.Open(path); err == nil {
			_ = file.Close()
			return fmt.Sprint(path, " is there")
		}
	}
	if errors.Is(listErr, cuda.ErrBadDriver) {
		return "a driver is installed"
	}
	return ""
}
