package mpi

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"epbench/internal/testenv"
)

func describe(w *World) {
	l, err := Detect()
	must(err)
	found, err := Find(l)
	must(err)
	expect(found == w.Library(), "Find gave %v, Open %v", found, w.Library())
	fmt.Printf("launcher=%s rank=%d/%d abi=%s version=%q path=%s default-binding=%t\n",
		l.Name, w.Rank(), w.Size(), found.ABI, found.Version, found.Path, l.DefaultBinding)
}

func TestOpen(t *testing.T) {
	versions := map[string]string{
		"openmpi": "Open MPI v", "mpich": "MPICH ", "openmpi5": "Open MPI v5.", "mpich5-abi": "MPICH 5.",
	}
	forEachMPI(t, func(t *testing.T, m testenv.MPI) {
		output := pass(t, m, 3, "describe")
		for rank := range 3 {
			wantText(t, output, fmt.Sprintf(`launcher=%s rank=%d/3 abi=%s version="%s`, m.Launcher, rank, m.ABI, versions[m.Name]))
		}
	})
}

// The shell stays between the launcher and the task, as a wrapper script would.
func TestOpenFindsTheLaunchersOwnLibrary(t *testing.T) {
	for name, want := range map[string]string{"mpich5-abi": "/mpich5/lib/libmpi.so.12", "openmpi5": "/openmpi5/lib/libmpi.so.40"} {
		t.Run(name, func(t *testing.T) {
			script := `unset EPBENCH_MPI_LIB OMPI_LIBDIR_LOC LD_LIBRARY_PATH; "$0" "$@"; exit $?`
			wantText(t, pass(t, mpiNamed(name), 2, "describe", "sh", "-c", script), want)
		})
	}
}

func TestOpenWithoutATaskCount(t *testing.T) {
	wantText(t, pass(t, mpiNamed("mpich"), 2, "describe", "-pmi-port"), "launcher=hydra rank=1/2")
	output := pass(t, mpiNamed("openmpi"), 2, "describe", "env", "-u", "OMPI_COMM_WORLD_SIZE", "-u", "OMPI_COMM_WORLD_RANK")
	wantText(t, output, "launcher=pmix rank=1/2 abi=openmpi")
}

// The variables are those of salloc's shell.
func TestOpenWithoutALauncher(t *testing.T) {
	forEachMPI(t, func(t *testing.T, m testenv.MPI) {
		argv := m.Argv(t, 1)
		argv = append(argv[:slices.Index(argv, m.Tool(t, "mpirun"))], libraryVariable+"="+libraryOf(t, m),
			"SLURM_JOBID=7", "SLURM_JOB_ID=7", "SLURM_NODELIST=localhost", "SLURM_PROCID=0",
			"SLURM_STEPID=4294967290", "SLURM_STEP_ID=4294967290", "SLURM_STEP_NUM_TASKS=1")
		output, _ := playUnder(t, argv, "describe")
		wantText(t, output, "launcher=none rank=0/1", passed)
	})
}

func libraryOf(t *testing.T, m testenv.MPI) string {
	t.Helper()
	switch m.Name {
	case "openmpi5":
		testenv.Slow(t)
		return testenv.Built(t, "openmpi5/lib/libmpi.so.40")
	case "mpich5-abi":
		testenv.Slow(t)
		return testenv.Built(t, "mpich5/lib/libmpi_abi.so.1")
	}
	name := map[string]string{"openmpi": "libmpi.so.40", "mpich": "libmpich.so.12"}[m.Name]
	paths := onLoaderPath(variables(""), []string{name})
	if len(paths) == 0 {
		testenv.Missing(t, name)
	}
	return paths[0]
}

// A library of the launcher's family makes one job, and any other is refused.
func TestEveryPairOfLauncherAndLibrary(t *testing.T) {
	testenv.Slow(t)
	forEachMPI(t, func(t *testing.T, launcher testenv.MPI) {
		forEachMPI(t, func(t *testing.T, library testenv.MPI) {
			path := libraryOf(t, library)
			output, code := launch(t, launcher, 2, "describe", "env", libraryVariable+"="+path)
			// An older Open MPI may not understand a newer one's PMIx, and then runs alone.
			mayNotHear := launcher.Name == "openmpi5" && library.Name == "openmpi"
			if launcher.Launcher == library.Launcher && (code == 0 || !mayNotHear) {
				wantText(t, output, "rank=0/2", "rank=1/2", "path="+path)
				return
			}
			wantText(t, output, "refused: "+path, libraryVariable)
			if code == 0 || strings.Contains(output, passed) {
				t.Errorf("exited with %d:\n%s", code, output)
			}
		})
	})
}

func TestOpenRefusesAWorldThatIsNotTheLaunchers(t *testing.T) {
	testenv.Slow(t)
	for _, c := range []struct{ name, mpi, change, want string }{
		{"size", "openmpi", "OMPI_COMM_WORLD_SIZE=3", "of 3 under Open MPI's mpirun"},
		{"rank", "openmpi", "OMPI_COMM_WORLD_RANK=0", "rank 1 of 2, but it is task 0 of 2"},
		{"jobs of one rank", "mpich", "--unset=PMI_FD", "rank 0 of 1, but it is task"},
	} {
		t.Run(c.name, func(t *testing.T) {
			output, code := launch(t, mpiNamed(c.mpi), 2, "describe", "env", c.change)
			wantText(t, output, "refused: /", c.want, libraryVariable)
			if code == 0 {
				t.Error("exited with 0")
			}
		})
	}
}

func TestOpenRefusesSrunWithoutMPI(t *testing.T) {
	_, err := Open(Launch{Name: "slurm", Tasks: 2})
	wantText(t, fmt.Sprint(err), "--mpi=pmix", "--mpi=pmi2")
}

func openTwice(w *World) {
	l, err := Detect()
	must(err)
	_, err = Open(l)
	expectError(err, "only once")

	must(os.Setenv(libraryVariable, "libmpich.so.12"))
	_, err = Find(Launch{Name: "none", Tasks: 1})
	expectError(err, "already holds "+w.Library().Path)
}

func TestOneMPIToAProcess(t *testing.T) {
	libraryOf(t, mpiNamed("mpich"))
	pass(t, mpiNamed("openmpi"), 1, "open-twice")
}

func TestATaskMayOutliveTheOthers(t *testing.T) { passEverywhere(t, 2, "linger") }

var nowhere *int

func recoverFromFault(*World) {
	defer func() { expect(recover() != nil, "no panic") }()
	*nowhere = 1
}

func TestGoKeepsItsSignals(t *testing.T) { passEverywhere(t, 2, "fault") }

const abortCode = 5

func abortFromLastTask(w *World) {
	if w.Rank() == w.Size()-1 {
		w.Abort(abortCode)
		fmt.Println("Abort returned")
	}
	time.Sleep(patience)
}

// Task 0 aborts from a timer, while Finalize waits for the others.
func abortWhileMainThreadWaits(w *World) {
	if w.Rank() != 0 {
		time.Sleep(patience)
	}
	time.AfterFunc(100*time.Millisecond, func() { w.Abort(abortCode) })
}

func TestAbortSetsTheLaunchersExitCode(t *testing.T) {
	testenv.Slow(t)
	forEachMPI(t, func(t *testing.T, m testenv.MPI) {
		for _, c := range []struct {
			scenario string
			tasks    int
		}{{"abort", 1}, {"abort", 3}, {"abort-elsewhere", 2}} {
			output, code := launch(t, m, c.tasks, c.scenario)
			// Hydra makes up a 1 if it sees the task's socket close before it reads the abort.
			raced := code == 1 && strings.Contains(output, "Hangup") && strings.Contains(output, fmt.Sprintf("MPI_Abort(MPI_COMM_WORLD, %d)", abortCode))
			if code != abortCode && !raced || strings.Contains(output, "Abort returned") {
				t.Errorf("%v exited with %d, want %d:\n%s", c, code, abortCode, output)
			}
		}
	})
}
