package job

import (
	"fmt"
	"time"

	"epbench/internal/job/tcp"
	"epbench/internal/qos"
	"epbench/mpi"
)

func (t *Task) joinMPI(limit time.Duration) error {
	world, err := t.openMPI(limit)
	if err == nil {
		t.useMPI(world)
	}
	return err
}

// openMPI ends the process if MPI hangs, since nothing can interrupt MPI_Init.
func (t *Task) openMPI(limit time.Duration) (*mpi.World, error) {
	limit = max(limit, startAllowance)
	watchdog := time.AfterFunc(limit, func() {
		Stagger(t.Launch)
		exit(failureCode, "task %d: MPI did not start within %v; a task is missing or cannot be reached", t.Launch.Task, limit)
	})
	defer watchdog.Stop()
	// An MPI's UCX reads its settings now. Ranks must not inherit these, as a case may set others.
	undo, err := qos.Export(qos.Read().ForUCX())
	defer undo()
	if err != nil {
		return nil, err
	}
	return mpi.Open(t.Launch)
}

func (t *Task) useMPI(world *mpi.World) {
	t.Index = world.Rank()
	t.Count = world.Size()
	t.JoinedBy = "mpi"
	t.WhyNoMPI = ""
	t.World = world
	t.link = world
}

// joinDeferringMPI joins a Slurm step over TCP, and leaves MPI for StartMPI. Trying MPI
// first would not do: one that cannot start may exit, hang, or have Slurm kill the step.
// MPI joins the tasks only where TCP cannot, as behind a firewall.
func (t *Task) joinDeferringMPI(limit time.Duration) error {
	_, notFound := mpi.Find(t.Launch)
	rendezvous, err := tcp.FromLauncher(t.Launch.Task, t.Launch.Tasks)
	if err == nil {
		err = t.joinTCP(rendezvous, limit)
	}
	if err != nil && notFound == nil {
		if t.Launch.Task == 0 {
			printError("warning: joining over MPI, since TCP failed: %v", err)
		}
		// Other tasks may wait for TCP for the whole limit before they follow.
		return t.joinMPI(limit + t.timeout)
	}
	if err != nil {
		return err
	}
	notFound, err = t.firstError(notFound)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrIncomplete, err)
	}
	t.mpiDeferred = notFound == nil
	t.WhyNoMPI = "MPI is not started unless a case needs it"
	if notFound != nil {
		t.WhyNoMPI = notFound.Error()
	}
	return nil
}

// CanUseMPI says whether the tasks hold MPI, or StartMPI may still give it to them.
func (t *Task) CanUseMPI() bool { return t.World != nil || t.mpiDeferred }

// StartMPI starts an MPI that Join deferred, and moves the job's messages to it.
// All tasks call it together, and get the same error.
func (t *Task) StartMPI() error {
	if !t.mpiDeferred {
		return nil
	}
	t.mpiDeferred = false
	if t.Reports() { // MPI may end the job with no word on why it was started
		printError("starting MPI, since the mpi transport will carry traffic")
	}
	world, failure := t.openMPI(t.timeout)
	failure, err := t.firstError(failure)
	if err != nil {
		return err
	}
	if failure != nil {
		t.WhyNoMPI = failure.Error()
		return fmt.Errorf("the mpi transport is needed, and MPI did not start: %w", failure)
	}
	_ = t.link.Finalize() // a task that is lost now is missed in the next session
	t.useMPI(world)
	return nil
}

// firstError gives every task the same one of their errors, or nil if none has any.
func (t *Task) firstError(own error) (first, err error) {
	var problem string
	if own != nil {
		problem = own.Error()
	}
	problems, err := Allgather(t, problem)
	return t.FirstProblem(problems), err
}
