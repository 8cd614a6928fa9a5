package mpi

// #include "calls.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"
)

// Library describes an MPI library.
type Library struct {
	// Path is the file that was loaded.
	Path string
	// Version is one line, such as "Open MPI v4.1.4".
	Version string
	// ABI is "openmpi", "mpich" or "standard".
	ABI string
}

const (
	textRoom   = C.MPI_TEXT_SIZE
	statusRoom = C.sizeof_mpi_status
)

// loaded is the one MPI that this process may hold.
var loaded struct {
	sync.Mutex
	library Library
	err     error
}

// Find returns the library that [Open] would use. It loads the library to ask
// for its version, but does not initialise it.
//
// The library is the one that EPBENCH_MPI_LIB names, or else the launcher's
// own, or else the first on the loader's path that fits the launcher. If the
// named one cannot work with the launcher, that is an error.
func Find(l Launch) (Library, error) {
	need := needOf(l, os.Getenv)
	file, err := locate(need, os.Getenv)
	if err != nil {
		return Library{}, err
	}
	if !need.works(file) {
		return Library{}, need.refuse(file) // MPI_Init might abort or hang
	}
	return loadOnce(file)
}

func loadOnce(file libraryFile) (Library, error) {
	loaded.Lock()
	defer loaded.Unlock()
	if loaded.library.Path == "" {
		object, err := load(file)
		if err != nil {
			return Library{}, fmt.Errorf("load %s: %w; load its module, or set %s to another library", file.path, err, libraryVariable)
		}
		loaded.library = Library{Path: file.path, ABI: file.abi.name}
		if loaded.err = bind(object, file.abi); loaded.err == nil {
			loaded.library.Version, loaded.err = version()
		}
	}
	if loaded.library.Path != file.path && !sameFile(loaded.library.Path, file.path) {
		return Library{}, fmt.Errorf("cannot load %s: this process already holds %s", file.path, loaded.library.Path)
	}
	if loaded.err != nil {
		return Library{}, fmt.Errorf("%w; set %s to a library with MPI 3 or later", loaded.err, libraryVariable)
	}
	return loaded.library, nil
}

// A symbolTable is a library that was opened, or one that was linked in.
type symbolTable interface {
	Symbol(name string) (unsafe.Pointer, error)
}

// bind fills in the table through which C calls the library.
func bind(object symbolTable, a *abi) error {
	var missing error
	symbol := func(name string) unsafe.Pointer {
		addr, err := object.Symbol(name)
		if missing == nil {
			missing = err
		}
		return addr
	}
	function := func(name string) *[0]byte { return (*[0]byte)(symbol(name)) }
	predefined := func(h handle) C.mpi_handle {
		if h.symbol != "" {
			return C.mpi_handle(uintptr(symbol(h.symbol)))
		}
		return C.mpi_handle(h.value)
	}
	C.mpi = C.mpi_library{
		world:           predefined(a.world),
		self:            predefined(a.self),
		byte:            predefined(a.byteType),
		errors_return:   predefined(a.errorsReturn),
		any_source:      C.int(a.anySource),
		thread_funneled: C.int(a.threadFunneled),
		handle_size:     C.int(a.handleSize),
		status_size:     C.int(a.statusSize),
		source_offset:   C.int(a.sourceOffset),
		error_offset:    C.int(a.errorOffset),

		Get_library_version: function("MPI_Get_library_version"),
		Error_string:        function("MPI_Error_string"),
		Init_thread:         function("MPI_Init_thread"),
		Finalize:            function("MPI_Finalize"),
		Abort:               function("MPI_Abort"),
		Comm_set_errhandler: function("MPI_Comm_set_errhandler"),
		Comm_rank:           function("MPI_Comm_rank"),
		Comm_size:           function("MPI_Comm_size"),
		Comm_dup:            function("MPI_Comm_dup"),
		Ibarrier:            function("MPI_Ibarrier"),
		Isend:               function("MPI_Isend"),
		Irecv:               function("MPI_Irecv"),
		Improbe:             function("MPI_Improbe"),
		Imrecv:              function("MPI_Imrecv"),
		Get_count:           function("MPI_Get_count"),
		Test:                function("MPI_Test"),
		Testsome:            function("MPI_Testsome"),
		Cancel:              function("MPI_Cancel"),
		Request_free:        function("MPI_Request_free"),
	}
	return missing
}

func version() (string, error) {
	var text [textRoom]C.char
	if code := C.mpi_version(&text[0]); code != 0 {
		return "", fmt.Errorf("MPI_Get_library_version failed with code %d", code)
	}
	return tidyVersion(C.GoString(&text[0])), nil
}

// tidyVersion drops the build details that follow the name and number.
func tidyVersion(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	line, _, _ = strings.Cut(line, ",")
	return oneLine(strings.Replace(line, "Version:", "", 1))
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// errorOf turns MPI's error code into an error, or nil for success.
func errorOf(code C.int) error {
	if code == 0 {
		return nil
	}
	var text [textRoom]C.char
	if C.mpi_error_text(code, &text[0]) != 0 {
		return fmt.Errorf("MPI error %d", code)
	}
	return errors.New(oneLine(C.GoString(&text[0])))
}
