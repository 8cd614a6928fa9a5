//go:build static

package mpi

/*
#include <stdlib.h>
void *mpi_linked_symbol(const char *name);
*/
import "C"

import (
	"fmt"
	"unsafe"

	"epbench/internal/dl"
)

// linkedMPICH is the MPI inside the static build.
type linkedMPICH struct{}

func locate(_ need, env environment) (libraryFile, error) {
	if env(libraryVariable) != "" {
		return libraryFile{}, fmt.Errorf("%s is set, but %w", libraryVariable, dl.ErrStatic)
	}
	return libraryFile{path: "the MPICH linked into epbench-static", abi: mpichABI, speaksPMI: true}, nil
}

func load(libraryFile) (symbolTable, error) { return linkedMPICH{}, nil }

func (linkedMPICH) Symbol(name string) (unsafe.Pointer, error) {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	if addr := C.mpi_linked_symbol(cName); addr != nil {
		return addr, nil
	}
	return nil, fmt.Errorf("%s was not linked in", name)
}
