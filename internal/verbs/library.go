// Package verbs binds libibverbs, opened at run time, as far as one-sided writes
// on RC queue pairs need it. Loops in C post and poll through queue.h.
package verbs

// #cgo LDFLAGS: -ldl
// #include "binding.h"
import "C"

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"epbench/internal/dl"
)

// bindsDMABuf is false for a library older than rdma-core 34, which is still usable without DMA-BUF.
var bindsDMABuf bool

var load = sync.OnceValue(func() error {
	if dl.Static {
		return fmt.Errorf("load libibverbs: %w", dl.ErrStatic)
	}
	library, err := dl.Open("libibverbs.so.1", dl.Local)
	if err != nil {
		return fmt.Errorf("%w; install rdma-core (libibverbs1 and ibverbs-providers on Debian)", err)
	}
	for _, symbol := range C.verbs_symbols {
		name := C.GoString(symbol.name)
		*symbol.address, err = library.Symbol(name)
		if name == "ibv_reg_dmabuf_mr" {
			bindsDMABuf = err == nil
		} else if err != nil {
			return fmt.Errorf("%w; install rdma-core 28 or newer", err)
		}
	}
	return nil
})

// Find loads the library, and says which file and version it is.
func Find() (path, version string, err error) {
	if err := load(); err != nil {
		return "", "", err
	}
	path = C.GoString(C.verbs_path())
	// Only its file's name has the version: libibverbs.so.1.14.44.0 is of rdma-core 44.
	file, err := filepath.EvalSymlinks(path)
	_, version, _ = strings.Cut(filepath.Base(file), ".so.")
	return path, version, err
}

// check is for the calls that return an errno, which some providers negate.
func check(tried string, code C.int) error {
	if code == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", tried, syscall.Errno(max(code, -code)))
}
