package mpi

import (
	"fmt"
	"path/filepath"
	"strings"

	"epbench/internal/dl"
)

const libraryVariable = "EPBENCH_MPI_LIB"

// libraryNames only says where to look: the file itself tells what it is.
var libraryNames = []string{"libmpi.so.40", "libmpi.so.12", "libmpich.so.12", "libmpi_abi.so.1", "libmpi.so"}

// A need is what a launcher requires of an MPI library.
type need struct {
	launcher string // as users know it
	library  string // what fits, in words
	// works says whether a library can join the job, and native whether it is
	// the kind to look for first.
	works, native func(libraryFile) bool
}

func needOf(l Launch, env environment) need {
	anything := func(libraryFile) bool { return true }
	openMPI := func(f libraryFile) bool { return f.openMPI }
	mpich := func(f libraryFile) bool { return !f.openMPI }
	pmi := func(f libraryFile) bool { return f.speaksPMI }
	pmix := func(f libraryFile) bool { return f.speaksPMIx }
	const forPMI, forPMIx = "MPICH or a relative", "Open MPI, or an MPICH built with PMIx"

	switch {
	case !l.OffersMPI:
		return need{"a run without mpirun", "any MPI", anything, anything}
	case l.Name == openMPILauncher:
		return need{"Open MPI's mpirun", "Open MPI", pmix, openMPI}
	case l.Name == hydraLauncher:
		return need{"MPICH's mpirun", forPMI, mpich, mpich}
	case l.Name == slurmLauncher && env.has("PMIX_RANK"):
		return need{"srun --mpi=pmix", forPMIx, pmix, openMPI}
	case l.Name == slurmLauncher:
		return need{"srun --mpi=pmi2", forPMI, pmi, mpich}
	case l.Name == pmixLauncher:
		return need{"a PMIx launcher", forPMIx, pmix, openMPI}
	}
	return need{"a PMI launcher", forPMI, pmi, mpich}
}

func (n need) fix() string {
	if dl.Static {
		return "use the other build, epbench"
	}
	return fmt.Sprintf("set %s to the library of %s", libraryVariable, n.library)
}

func (n need) refuse(f libraryFile) error {
	own := "MPICH's mpirun or srun --mpi=pmi2"
	if f.openMPI {
		own = "Open MPI's mpirun or srun --mpi=pmix"
	}
	return fmt.Errorf("%s cannot join a job started by %s; %s, or launch with %s", f.path, n.launcher, n.fix(), own)
}

// choose picks a library without loading any.
func choose(n need, env environment, launchers []process) (libraryFile, error) {
	if name := env(libraryVariable); name != "" {
		file, err := named(name, env)
		if err != nil {
			return libraryFile{}, fmt.Errorf("%s: %w; unset it, or %s", libraryVariable, err, n.fix())
		}
		return file, nil
	}
	return firstFit(n, candidates(env, launchers))
}

// candidates lists the libraries that may fit, best first.
func candidates(env environment, launchers []process) []string {
	paths := append(besideLauncher(env, launchers), onLoaderPath(env, libraryNames)...)
	if prefix := env("CRAY_MPICH_DIR"); prefix != "" {
		// Cray's module leaves its build with MPICH's usual name and ABI off the loader's path.
		paths = append(paths, filesIn([]string{filepath.Join(prefix, "lib-abi-mpich")}, libraryNames)...)
	}
	return paths
}

func named(name string, env environment) (libraryFile, error) {
	if strings.Contains(name, "/") {
		path, err := filepath.Abs(name)
		if err != nil {
			return libraryFile{}, err
		}
		return inspect(path)
	}
	paths := onLoaderPath(env, []string{name})
	if len(paths) == 0 {
		return libraryFile{}, fmt.Errorf("%s is not on the loader's path", name)
	}
	return inspect(paths[0])
}

func firstFit(n need, paths []string) (libraryFile, error) {
	var secondBest []libraryFile
	var passedOver []string
	for _, path := range distinctFiles(paths) {
		file, err := inspect(path)
		switch {
		case err != nil:
			passedOver = append(passedOver, err.Error())
		case n.native(file):
			return file, nil
		case n.works(file):
			secondBest = append(secondBest, file)
		default:
			passedOver = append(passedOver, path+" is of another kind")
		}
	}
	if len(secondBest) > 0 {
		return secondBest[0], nil
	}
	tried := "looked beside the launcher and on the loader's path for " + strings.Join(libraryNames, ", ")
	if len(passedOver) > 0 {
		tried += " (" + strings.Join(passedOver, ", ") + ")"
	}
	return libraryFile{}, fmt.Errorf("no MPI library for %s: %s; load its module, or %s", n.launcher, tried, n.fix())
}
