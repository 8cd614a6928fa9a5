package cuda

// #include "driver.h"
import "C"

import (
	_ "embed"
	"fmt"
	"unsafe"
)

// PTX for 8.0 runs on every later GPU too, but converts to FP8 in software.
var (
	//go:embed kernels_80.ptx
	ptx80 string
	//go:embed kernels_89.ptx
	ptx89 string
)

type kernels struct {
	scatterFP8, scatterBF16, reduce rowKernel
	placePicks, exchange, lineUp    C.CUfunction
	copyList                        C.CUfunction
}

// A rowKernel comes in two forms: one reads its table from device memory, and one from its arguments.
type rowKernel struct{ stored, inline C.CUfunction }

func ptxFor(capability int) (string, error) {
	switch {
	case capability >= 89:
		return ptx89, nil
	case capability >= 80:
		return ptx80, nil
	default:
		return "", fmt.Errorf("its compute capability is %d.%d and the kernels need 8.0 or more; use --device=cpu", capability/10, capability%10)
	}
}

func (d *Device) loadKernels() error {
	ptx, err := ptxFor(d.gpu.Capability)
	if err != nil {
		return err
	}
	var module C.CUmodule
	if err := check("compile the kernels", C.dl_cuModuleLoadData(&module, terminated(ptx))); err != nil {
		return fmt.Errorf("%w: %w", ErrBadDriver, err)
	}
	d.onClose(func() error { return check("unload the kernels", C.dl_cuModuleUnload(module)) })

	for name, kernel := range map[string]*C.CUfunction{
		"scatter_fp8":         &d.kernels.scatterFP8.stored,
		"scatter_fp8_inline":  &d.kernels.scatterFP8.inline,
		"scatter_bf16":        &d.kernels.scatterBF16.stored,
		"scatter_bf16_inline": &d.kernels.scatterBF16.inline,
		"reduce":              &d.kernels.reduce.stored,
		"reduce_inline":       &d.kernels.reduce.inline,
		"place_picks":         &d.kernels.placePicks,
		"exchange":            &d.kernels.exchange,
		"line_up":             &d.kernels.lineUp,
		"copy_list":           &d.kernels.copyList,
	} {
		var found C.CUfunction
		if err := check("load the kernel "+name, C.dl_cuModuleGetFunction(&found, module, (*C.char)(terminated(name)))); err != nil {
			return err
		}
		*kernel = found
	}
	return nil
}

// terminated returns text as a C string, for the length of one call.
func terminated(text string) unsafe.Pointer {
	return unsafe.Pointer(&append([]byte(text), 0)[0])
}
