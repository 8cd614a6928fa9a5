package mpi

import (
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// A libraryFile is what a library says about itself without being loaded.
// Loading one to look would leave its symbols in the way of the next.
type libraryFile struct {
	path    string
	abi     *abi
	openMPI bool // whichever ABI it offers
	// The protocols in which it can ask a launcher for its peers.
	speaksPMI, speaksPMIx bool
}

var machines = map[string]elf.Machine{
	"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64, "ppc64le": elf.EM_PPC64, "riscv64": elf.EM_RISCV,
}

func inspect(path string) (libraryFile, error) {
	object, err := elf.Open(path)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return libraryFile{}, err
	} else if err != nil {
		return libraryFile{}, fmt.Errorf("%s is not a shared library", path)
	}
	defer func() { _ = object.Close() }()
	if want, known := machines[runtime.GOARCH]; known && object.Machine != want {
		return libraryFile{}, fmt.Errorf("%s is built for %v, not %s", path, object.Machine, runtime.GOARCH)
	}

	// A table that cannot be read is empty, and the file is then no MPI.
	symbols, _ := object.DynamicSymbols()
	soname, _ := object.DynString(elf.DT_SONAME)
	needed, _ := object.ImportedLibraries()
	mentions := func(name string) bool {
		return slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == name })
	}

	file := libraryFile{path: path}
	file.openMPI = mentions(openMPIABI.world.symbol) || anyHasPrefix(needed, "libopen-pal") || anyHasPrefix(needed, "libopen_mpi")
	switch {
	case anyHasPrefix(soname, "libmpi_abi."): // the standard fixes this name
		file.abi = standardABI
	case mentions(openMPIABI.world.symbol):
		file.abi = openMPIABI
	case mentions("MPIR_Dup_fn"): // MPICH's mpi.h names it, so its relatives export it
		file.abi = mpichABI
	default:
		return libraryFile{}, fmt.Errorf("%s has neither Open MPI's, MPICH's nor the standard ABI", path)
	}
	if file.openMPI {
		file.speaksPMI, file.speaksPMIx = hasPMIPlugin(path), true
	} else {
		// Intel MPI loads the client that this variable names.
		file.speaksPMI, file.speaksPMIx = true, mentions("PMIx_Init") || os.Getenv("I_MPI_PMI_LIBRARY") != ""
	}
	return file, nil
}

// hasPMIPlugin recognises an Open MPI 4 that was built for Slurm's PMI or Flux.
func hasPMIPlugin(library string) bool {
	return slices.ContainsFunc([]string{"s1", "s2", "cray", "flux"}, func(name string) bool {
		return exists(filepath.Join(filepath.Dir(library), "openmpi", "mca_pmix_"+name+".so"))
	})
}

func anyHasPrefix(names []string, prefix string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, prefix) })
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
