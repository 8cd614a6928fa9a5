package mpi

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"epbench/internal/testenv"
)

// linkAs puts a library in a new folder under another name.
func linkAs(t *testing.T, library, name string) string {
	t.Helper()
	link := filepath.Join(t.TempDir(), name)
	if err := os.Symlink(library, link); err != nil {
		t.Fatal(err)
	}
	return link
}

func TestABIComesFromTheFileNotItsName(t *testing.T) {
	forEachMPI(t, func(t *testing.T, m testenv.MPI) {
		for _, name := range libraryNames {
			file, err := inspect(linkAs(t, libraryOf(t, m), name))
			if err != nil || file.abi.name != m.ABI || file.openMPI != (m.Launcher == "openmpi") {
				t.Errorf("as %s: got %+v, %v", name, file, err)
			}
		}
	})
}

// Debian has both installed side by side.
func TestChooseFitsTheLauncher(t *testing.T) {
	openMPI, mpich := libraryOf(t, mpiNamed("openmpi")), libraryOf(t, mpiNamed("mpich"))
	moduleMPICH := linkAs(t, mpich, "libmpi.so.12")
	module := " LD_LIBRARY_PATH=" + filepath.Dir(moduleMPICH)
	const pmi2, pmix = slurmStep + "PMI_RANK=1 PMI_SIZE=2", slurmStep + "PMIX_RANK=1"
	for _, c := range []struct{ env, want string }{
		{pmi2, mpich},
		{pmix, openMPI},
		{"PMI_RANK=0", mpich},
		{"PMIX_RANK=0", openMPI},
		{module, moduleMPICH},
		{pmi2 + module, moduleMPICH},
		{pmix + module, openMPI},
		{pmix + " EPBENCH_MPI_LIB=" + mpich, mpich},
		{module + " EPBENCH_MPI_LIB=libmpi.so.40", openMPI},
	} {
		env := variables(c.env)
		l, err := env.launch()
		if err != nil {
			t.Fatal(err)
		}
		if file, err := choose(needOf(l, env), env, nil); file.path != c.want {
			t.Errorf("%s: got %q, %v; want %s", c.env, file.path, err, c.want)
		}
	}
}

func TestCraysFolderIsSearched(t *testing.T) {
	prefix := t.TempDir()
	library := linkAs(t, libraryOf(t, mpiNamed("mpich")), "libmpi.so.12")
	if err := os.Symlink(filepath.Dir(library), filepath.Join(prefix, "lib-abi-mpich")); err != nil {
		t.Fatal(err)
	}
	want := filepath.Join(prefix, "lib-abi-mpich", "libmpi.so.12")
	env := variables("CRAY_MPICH_DIR=" + prefix)
	if paths := candidates(env, nil); !slices.Contains(paths, want) {
		t.Errorf("%s is not among %v", want, paths)
	}
}

func TestFindNeverFallsBackFromTheNamedLibrary(t *testing.T) {
	for name, want := range map[string]string{
		"/no/such/libmpi.so": "no such file",
		"libnothing.so":      "not on the loader's path",
		"doc.go":             "not on the loader's path",
		"./doc.go":           "not a shared library",
		"libc.so.6":          "neither Open MPI's",
	} {
		t.Setenv(libraryVariable, name)
		_, err := Find(Launch{Name: "none", Tasks: 1})
		wantText(t, fmt.Sprint(err), libraryVariable, filepath.Base(name), want)
	}
}

func TestFindRefusesWhatSrunCannotServe(t *testing.T) {
	for _, c := range []struct{ mpi, pmixRank, want string }{
		{"openmpi", "", "started by srun --mpi=pmi2"},
		{"mpich", "0", "started by srun --mpi=pmix"},
	} {
		t.Setenv(libraryVariable, libraryOf(t, mpiNamed(c.mpi)))
		t.Setenv("PMIX_RANK", c.pmixRank)
		_, err := Find(Launch{Name: "slurm", Tasks: 2, OffersMPI: true})
		wantText(t, fmt.Sprint(err), c.want)
	}
}

func TestNoFitNamesWhatWasTried(t *testing.T) {
	openMPI := libraryOf(t, mpiNamed("openmpi"))
	_, err := firstFit(needOf(Launch{Name: "hydra", OffersMPI: true}, variables("")), []string{openMPI})
	wantText(t, fmt.Sprint(err), "MPICH's mpirun", "libmpich.so.12", openMPI+" is of another kind", libraryVariable)
}
