// Package nvml asks NVIDIA's management library what a GPU is and whether it
// stayed healthy through a run. The library is opened at run time.
//
// GPUs are named by UUID, since NVML and CUDA number them differently. What a
// GPU or a driver cannot tell is listed as unsupported, and never given as zero.
package nvml

import (
	"errors"
	"fmt"
	"strings"

	gonvml "github.com/NVIDIA/go-nvml/pkg/nvml"

	"epbench/internal/dl"
)

const libraryName = "libnvidia-ml.so.1"

// A Library is a started NVML. Queries may run at once, but not beside Close.
type Library struct {
	api    gonvml.Interface
	driver string
	closed bool
}

// Open finds NVML on the loader's path and starts it.
func Open() (*Library, error) {
	// go-nvml hides why loading failed, and can look up no symbol before it
	// has called one.
	loaded, err := dl.Open(libraryName, dl.Global)
	if dl.Static {
		return nil, fmt.Errorf("load NVML: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("load NVML: %w; install the NVIDIA driver's utilities, or in a container add utility to NVIDIA_DRIVER_CAPABILITIES", err)
	}
	for _, symbol := range []string{"nvmlInit_v2", "nvmlShutdown", "nvmlErrorString"} {
		if _, err := loaded.Symbol(symbol); err != nil {
			return nil, fmt.Errorf("load NVML: %w; reinstall the NVIDIA driver", err)
		}
	}

	l := &Library{api: gonvml.New(gonvml.WithLibraryPath(libraryName))}
	if result := l.api.Init(); result != gonvml.SUCCESS {
		return nil, fmt.Errorf("start NVML: %w; check that nvidia-smi works here", result)
	}
	l.driver, _ = call(l, "nvmlSystemGetDriverVersion", l.api.SystemGetDriverVersion)
	return l, nil
}

// Close stops NVML. Later queries fail, and closing again does nothing.
func (l *Library) Close() error {
	if l.closed {
		return nil
	}
	l.closed = true
	if result := l.api.Shutdown(); result != gonvml.SUCCESS {
		return fmt.Errorf("stop NVML: %w", result)
	}
	return nil
}

// Driver returns the driver's version, such as "580.95.05", or "" if unknown.
func (l *Library) Driver() string { return l.driver }

// call runs a query that uses the named symbol. Calling one that the driver
// lacks would kill the process, so every query goes through here.
func call[T any](l *Library, symbol string, query func() (T, gonvml.Return)) (T, error) {
	var none T
	if l.closed {
		return none, errors.New("NVML is closed")
	}
	if l.api.Extensions().LookupSymbol(symbol) != nil {
		return none, fmt.Errorf("NVML offers no %s", symbol)
	}
	value, result := query()
	if result != gonvml.SUCCESS {
		return none, result
	}
	return value, nil
}

// find returns the device with this UUID, and the whole GPU that holds it. They
// differ for a MIG slice, which has no clocks or counters of its own.
func (l *Library) find(uuid string) (device, whole gonvml.Device, err error) {
	device, err = call(l, "nvmlDeviceGetHandleByUUID", func() (gonvml.Device, gonvml.Return) {
		return l.api.DeviceGetHandleByUUID(uuid)
	})
	if err != nil {
		return nil, nil, fmt.Errorf("find %q in NVML: %w; check that nvidia-smi -L lists it", uuid, err)
	}
	if strings.HasPrefix(uuid, "MIG-") {
		if parent, err := call(l, "nvmlDeviceGetDeviceHandleFromMigDeviceHandle", device.GetDeviceHandleFromMigDeviceHandle); err == nil {
			return device, parent, nil
		}
	}
	return device, device, nil
}

// Unsupported maps each query that had no answer to the reason.
type Unsupported map[string]string

// answered reports whether err is nil, and notes it otherwise.
func (u Unsupported) answered(query string, err error) bool {
	if err != nil {
		u[query] = err.Error()
	}
	return err == nil
}
