package cuda

// #include "driver.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"

	"epbench/internal/dl"
)

// List and Open wrap these when there is nothing to run on.
var (
	// ErrNoDriver means that the NVIDIA driver's library is not installed.
	ErrNoDriver = errors.New("no CUDA driver")
	// ErrNoDevice means that the driver shows this process no GPU.
	ErrNoDevice = errors.New("no visible GPU")
	// ErrBadDriver means that the driver is broken, or too old for the kernels.
	ErrBadDriver = errors.New("unusable CUDA driver")
)

const (
	libraryName = "libcuda.so.1"
	// standInSymbol is exported by the test-only driver alone.
	standInSymbol = "epbench_fake_cuda"
	// oldestDriver is the CUDA version whose nvcc wrote the embedded PTX.
	oldestDriver = 12020
	driverAdvice = "epbench needs CUDA 12.2 (driver 535) or newer"
)

// loadDriver opens and starts the driver, which can be tried once a process.
var loadDriver = sync.OnceValues(func() (*dl.Library, error) {
	library, err := dl.Open(libraryName, dl.Local)
	if err != nil {
		if dl.Static || errors.Is(err, dl.ErrNotFound) {
			return nil, fmt.Errorf("%w: %w", ErrNoDriver, err)
		}
		return nil, fmt.Errorf("%w: %w", ErrBadDriver, err)
	}
	var missing error
	for _, symbol := range C.cuda_driver_symbols {
		if *symbol.address, err = library.Symbol(C.GoString(symbol.name)); err != nil && missing == nil {
			missing = fmt.Errorf("%w: %w; %s", ErrBadDriver, err, driverAdvice)
		}
	}
	// A node with no GPU should say so however old its driver is.
	if exports(library, "cuInit", "cuGetErrorName", "cuGetErrorString") {
		if err := startDriver(); err != nil {
			return nil, err
		}
	}
	if missing != nil {
		return nil, missing
	}
	return library, checkVersion()
})

func exports(library *dl.Library, symbols ...string) bool {
	for _, name := range symbols {
		if _, err := library.Symbol(name); err != nil {
			return false
		}
	}
	return true
}

func startDriver() error {
	switch code := C.dl_cuInit(0); code {
	case C.CUDA_SUCCESS:
		return nil
	case C.CUDA_ERROR_NO_DEVICE:
		return ErrNoDevice
	case C.CUDA_ERROR_STUB_LIBRARY:
		return fmt.Errorf("%w: %s is the toolkit's stub; take its folder out of LD_LIBRARY_PATH", ErrNoDriver, libraryName)
	default:
		return fmt.Errorf("%w: %w", ErrBadDriver, check("cuInit", code))
	}
}

func checkVersion() error {
	var version C.int
	if err := check("cuDriverGetVersion", C.dl_cuDriverGetVersion(&version)); err != nil {
		return fmt.Errorf("%w: %w", ErrBadDriver, err)
	}
	if version < oldestDriver {
		return fmt.Errorf("%w: it supports CUDA %d.%d; %s", ErrBadDriver, version/1000, version%1000/10, driverAdvice)
	}
	return nil
}

// check turns the result of a driver call into an error that says what was tried.
func check(tried string, code C.CUresult) error {
	if code == C.CUDA_SUCCESS {
		return nil
	}
	return fmt.Errorf("%s: %w", tried, driverError(code))
}

type driverError C.CUresult

var remedies = map[driverError]string{
	C.CUDA_ERROR_DEVICE_UNAVAILABLE:       "another process may hold the GPU in exclusive mode; see nvidia-smi",
	C.CUDA_ERROR_INVALID_CONTEXT:          "only the thread that opened a GPU may use it",
	C.CUDA_ERROR_JIT_COMPILER_NOT_FOUND:   "install the driver's libnvidia-ptxjitcompiler.so.1",
	C.CUDA_ERROR_UNSUPPORTED_PTX_VERSION:  driverAdvice,
	C.CUDA_ERROR_JIT_COMPILATION_DISABLED: "unset CUDA_DISABLE_PTX_JIT",
	C.CUDA_ERROR_SYSTEM_NOT_READY:         "check that nvidia-fabricmanager is running",
	C.CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:   libraryName + " and the kernel module must be of one version",
}

func (e driverError) Error() string {
	var name, text *C.char
	if C.dl_cuGetErrorName(C.CUresult(e), &name) != C.CUDA_SUCCESS || C.dl_cuGetErrorString(C.CUresult(e), &text) != C.CUDA_SUCCESS {
		return fmt.Sprintf("CUDA error %d", int(e))
	}
	message := fmt.Sprintf("%s (%s)", C.GoString(text), C.GoString(name))
	if remedy, ok := remedies[e]; ok {
		message += "; " + remedy
	}
	return message
}
