// Package dl opens shared libraries at run time, so that one binary serves
// clusters whatever they have installed.
//
// A library stays open for good: those we use start threads and exit handlers.
package dl

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"unsafe"

	"epbench/internal/threads"
)

// Scope says whether libraries opened later see this one's symbols.
type Scope int

const (
	// Local keeps the symbols to the library itself.
	Local Scope = C.RTLD_LOCAL
	// Global is for libraries whose plugins expect to find them.
	Global Scope = C.RTLD_GLOBAL
)

// ErrStatic is the static build's answer to any request for a library.
var ErrStatic = errors.New("epbench-static cannot open shared libraries; use the other build, epbench")

// A Library is an open shared library.
type Library struct {
	name   string
	handle unsafe.Pointer
}

// Open loads a library by its path, or by a bare name from the loader's path.
func Open(name string, scope Scope) (*Library, error) {
	if Static {
		return nil, ErrStatic // it would crash once the library started a thread
	}
	if err := keepSignalsFromUCX(); err != nil {
		return nil, err
	}
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))

	runtime.LockOSThread() // dlerror's text belongs to the thread
	defer runtime.UnlockOSThread()
	defer threads.Quiet()() // any library may pull in UCX
	handle := C.dlopen(cName, C.RTLD_LAZY|C.int(scope))
	if handle == nil {
		return nil, loaderError(name, C.GoString(C.dlerror()))
	}
	return &Library{name: name, handle: handle}, nil
}

// ErrNotFound matches the error for a library that is absent, as opposed to one
// that is there and does not load.
var ErrNotFound = errors.New("the library was not found")

type notFound struct{ error }

func (notFound) Is(target error) bool { return target == ErrNotFound }

// loaderError gives a type to dlerror's text, which is all that the loader offers.
func loaderError(name, text string) error {
	if strings.HasPrefix(text, name+": cannot open") {
		return notFound{errors.New(text)}
	}
	return errors.New(text)
}

// keepSignalsFromUCX stops UCX, which MPI, NIXL and NCCL may each pull in,
// from taking SIGSEGV and SIGHUP away from the Go runtime.
func keepSignalsFromUCX() error {
	return errors.Join(os.Setenv("UCX_ERROR_SIGNALS", ""), os.Setenv("UCX_DEBUG_SIGNO", "0"))
}

// Symbol returns the address of a function or variable.
func (l *Library) Symbol(name string) (unsafe.Pointer, error) {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	addr := C.dlsym(l.handle, cName)
	if addr == nil {
		return nil, fmt.Errorf("%s has no symbol %s", l.name, name)
	}
	return addr, nil
}
