package backends

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/device/cpu"
	"epbench/internal/device/cuda"
)

// A Device is one entry in the table of devices.
type Device struct {
	Name string
	// Open opens a GPU that FindGPUs listed. The CPU ignores its argument.
	Open func(device.Info) (device.Device, error)
}

// Devices is the table of devices.
var Devices = []Device{
	{config.DeviceCPU, func(device.Info) (device.Device, error) { return cpu.Open() }},
	{config.DeviceCUDA, func(gpu device.Info) (device.Device, error) { return cuda.Open(gpu.UUID) }},
}

// DeviceNames are the values of --device.
func DeviceNames() []string {
	names := []string{config.Auto}
	for _, d := range Devices {
		names = append(names, d.Name)
	}
	return names
}

// OpenDevice opens the device of this name.
func OpenDevice(name string, gpu device.Info) (device.Device, error) {
	d, err := named("device", Devices, name, func(d Device) string { return d.Name })
	if err != nil {
		return nil, err
	}
	return d.Open(gpu)
}

// GPUs are what a task can see.
type GPUs struct {
	Visible  []device.Info
	Emulated bool
	// WhyNone explains an empty list. Granted is the evidence, if any, that the task was meant to have GPUs.
	WhyNone, Granted string
}

// FindGPUs asks the driver, if there is one.
func FindGPUs() GPUs {
	visible, err := cuda.List()
	if err != nil {
		return GPUs{WhyNone: err.Error(), Granted: signOfGPUs(err)}
	}
	gpus := GPUs{Emulated: cuda.Emulated()}
	for _, gpu := range visible {
		gpus.Visible = append(gpus.Visible, gpu.Info)
	}
	return gpus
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
	// The files of GPUs that a cgroup denies are still listed, so only a file that opens counts.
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
