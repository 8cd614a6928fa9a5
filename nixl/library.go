// Package nixl moves bytes between ranks with NVIDIA's Inference Xfer Library.
//
// It opens NIXL's C API at run time, and binds what a timed loop needs: batches
// of one-sided writes, each followed by a small notification. No thread works
// in the background, so transfers advance only while both ends call Poll.
//
// Keep MPI out of the process: NIXL's UCX aborts if another is already loaded.
package nixl

/*
#cgo LDFLAGS: -ldl
#include "capi.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"epbench/internal/dl"
)

const (
	libraryName     = "libnixl_capi.so"
	libraryVariable = "EPBENCH_NIXL_LIB"
	howToInstall    = "install it with `pip install --no-deps --upgrade nixl-cu12`, or set " + libraryVariable + " to its " + libraryName
)

// A Library is the NIXL that this process has loaded.
type Library struct {
	// Path is that of libnixl_capi.so.
	Path string
	// Version is empty if it cannot be told.
	Version string
}

// Open finds and loads NIXL; later calls give the same answer. It takes the
// file named by EPBENCH_NIXL_LIB and no other, or else the first on the loader's
// path, under /opt/nvidia/nvda_nixl, or in an installed nixl-cu12 or nixl-cu13
// wheel.
func Open() (*Library, error) { return openOnce() }

var openOnce = sync.OnceValues(func() (*Library, error) {
	name, lib, err := load()
	if err != nil {
		return nil, err
	}
	for i := C.int(0); C.epnixl_call_name(i) != nil; i++ {
		call := C.GoString(C.epnixl_call_name(i))
		address, err := lib.Symbol(call)
		if err != nil {
			return nil, tooOld(name, call)
		}
		C.epnixl_bind_call(i, address)
	}
	path, err := filepath.Abs(C.GoString(C.epnixl_library_path()))
	if err != nil {
		return nil, fmt.Errorf("locate NIXL: %w", err)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return &Library{Path: path, Version: versionOf(path)}, nil
})

func load() (name string, lib *dl.Library, err error) {
	if dl.Static {
		return "", nil, fmt.Errorf("load NIXL: %w", dl.ErrStatic)
	}
	if name = os.Getenv(libraryVariable); name != "" {
		if lib, err = dl.Open(name, dl.Local); err != nil {
			return "", nil, fmt.Errorf("load NIXL: %w; set %s to a working %s, or unset it", err, libraryVariable, libraryName)
		}
		return name, lib, nil
	}
	name = libraryName
	if lib, err = dl.Open(name, dl.Local); err != nil && errors.Is(err, dl.ErrNotFound) {
		if name, err = find(libraryFolders("/")); err != nil {
			return "", nil, err
		}
		lib, err = dl.Open(name, dl.Local)
	}
	if err != nil {
		return "", nil, fmt.Errorf("load NIXL from %s: %w; %s", name, err, howToInstall)
	}
	return name, lib, nil
}

func tooOld(where, lacks string) error {
	return fmt.Errorf("NIXL at %s is too old: it has no %s; %s", where, lacks, howToInstall)
}

// pluginError says why NIXL could not load a backend, which NIXL only logs.
func (l *Library) pluginError(backend Backend) error {
	folder := os.Getenv("NIXL_PLUGIN_DIR")
	if folder == "" {
		folder = filepath.Join(filepath.Dir(l.Path), "plugins")
	}
	path := filepath.Join(folder, "libplugin_"+string(backend)+".so")
	if !exists(path) {
		return fmt.Errorf("NIXL has no %s plugin in %s; set NIXL_PLUGIN_DIR to the folder that has it, or install a NIXL built with it", backend, folder)
	}
	if _, err := dl.Open(path, dl.Local); err != nil {
		return fmt.Errorf("load NIXL's %s plugin: %w; put what it needs on LD_LIBRARY_PATH, "+
			"install a NIXL that was built against this machine's libraries, or choose another backend", backend, err)
	}
	return fmt.Errorf("NIXL refuses the plugin %s; use the plugins that came with %s", path, l.Path)
}
