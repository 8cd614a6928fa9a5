package systest

import (
	"testing"

	"epbench/internal/testenv"
)

// Refusals with no launcher are in testdata/script.

func (j *job) wantRefusal(pattern string) {
	j.t.Helper()
	matches(j.t, j.wantExit(2).complaint(), pattern)
	equal(j.t, "records", len(j.records()), 0)
}

func TestRefusalIsPrintedOnce(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ name, flags, cause string }{
		{"unknown flag", "--tokenz=1", `unknown flag "--tokenz"`},
		{"stray argument", "stray", `unexpected argument "stray"`},
		{"top-k", "--topk=25", "more than the 24 experts"},
		{"memory", "--tokens=4000000 --hidden=1000000", "of memory"},
		{"output", "--output=missing/out.jsonl", "missing/out.jsonl"},
		{"ranks a task", "--transport=mpi --num-processes=2", "needs one rank per task"},
	} {
		parallel(t, test.name, func(t *testing.T) {
			underBothMPIs(t, func(t *testing.T, m testenv.MPI) {
				if m == openMPI {
					testenv.Slow(t)
				}
				mpirun(t, m, 3).run(t, test.flags).wantRefusal(test.cause)
			})
		})
	}
}

func TestTasksMustAgree(t *testing.T) {
	t.Parallel()
	tokens := func(expression string) command {
		return mpirun(t, mpich, 3).behind(afterShell("export EPBENCH_TOKENS=$((" + expression + "))")...)
	}
	tokens(taskNumber + " == 2 ? 9 : 8").run(t).wantRefusal(`^task 2.*differ from task 0`)
	tokens(taskNumber + " == 1 ? 0 : 8").run(t).wantRefusal(`^task 1.*EPBENCH_TOKENS=0`)
}

func TestTransportsThatCannotJoinNodes(t *testing.T) {
	t.Parallel()
	twoNodes := mpirun(t, mpich, 2).onHosts(t, "a", "b")
	twoNodes.run(t, "--transport=shm").wantRefusal("cannot leave a node")
}

// With another MPI's library, each task would be a world of one, and fast.
func TestWrongLibraryIsNeverMeasured(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	underBothMPIs(t, func(t *testing.T, m testenv.MPI) {
		other := map[testenv.MPI]testenv.MPI{openMPI: mpich, mpich: openMPI}[m]
		library := only(t, mpirun(t, other, 2).measure(t, small, brief)).System.Libraries["mpi"].Path
		for _, library := range []string{library, "/missing/libmpi.so"} {
			mpirun(t, m, 2).behind("env", "EPBENCH_MPI_LIB="+library).run(t, small, brief).wantRefusal("EPBENCH_MPI_LIB")
		}
	})
}

func TestOneTaskWithoutALibraryEndsTheJob(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, m := range testenv.MPIs() {
		parallel(t, m.Name, func(t *testing.T) {
			lacking := afterShell("if [ " + taskNumber + " = 1 ]; then export EPBENCH_MPI_LIB=/missing/libmpi.so; fi")
			mpirun(t, m, 3).behind(lacking...).run(t, small, noTimeout).wantRefusal("/missing/libmpi.so")
		})
	}
}

// Such a launcher lets the other tasks run on when one has failed.
func TestTasksThatCannotMeetRefuseAFlagOnce(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	task := func(number string, flags ...string) *job {
		return command{env: []string{"SLURM_STEP_NUM_TASKS=2", "SLURM_PROCID=" + number}}.run(t, flags...)
	}
	task("0").wantRefusal("offers no MPI.*--master-addr")
	task("0", "--topk=0").wantRefusal("--topk=0")
	equal(t, "what task 1 adds", task("1", "--topk=0").wantExit(2).stderr(), "")
}

func TestWorldOfAnotherSizeIsNeverMeasured(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	mpirun(t, openMPI, 2).behind("env", "OMPI_COMM_WORLD_SIZE=3").run(t, small, brief).wantRefusal("of 2, but it is task 0 of 3")
}
