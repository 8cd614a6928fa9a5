package nccl

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"epbench/internal/dl"
)

const (
	libraryName     = "libnccl.so.2"
	libraryVariable = "EPBENCH_NCCL_LIB"
)

type installation struct{ path, version string }

// Find loads NCCL and says which one it is. It takes the file that
// EPBENCH_NCCL_LIB names and no other, or else libnccl.so.2 from the loader's
// path, or else from an installed nvidia-nccl wheel. It needs no GPU.
func Find() (path, version string, err error) {
	found, err := load()
	return found.path, found.version, err
}

var load = sync.OnceValues(func() (installation, error) {
	// This setting overrides what a program asks for.
	if err := os.Setenv("NCCL_COMM_BLOCKING", "1"); err != nil {
		return installation{}, err
	}
	library, err := openLibrary()
	if err != nil {
		return installation{}, err
	}
	return bind(library)
})

func openLibrary() (*dl.Library, error) {
	if dl.Static {
		return nil, fmt.Errorf("load NCCL: %w", dl.ErrStatic)
	}
	if path := os.Getenv(libraryVariable); path != "" {
		library, err := dl.Open(path, dl.Local)
		if err != nil {
			return nil, fmt.Errorf("load NCCL: %w; set %s to the path of %s, or unset it", err, libraryVariable, libraryName)
		}
		return library, nil
	}
	library, err := dl.Open(libraryName, dl.Local)
	for _, path := range wheelLibraries() {
		if err != nil {
			library, err = dl.Open(path, dl.Local)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("load NCCL: %w; install it (pip install nvidia-nccl-cu12), or set %s to its path", err, libraryVariable)
	}
	return library, nil
}

// wheelLibraries lists the copies of NCCL that pip installed.
func wheelLibraries() []string {
	var paths []string
	for _, folder := range dl.SitePackages("/") {
		path := filepath.Join(folder, "nvidia", "nccl", "lib", libraryName)
		if _, err := os.Stat(path); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}
