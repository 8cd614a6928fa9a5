package job

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"epbench/internal/job/tcp"
	"epbench/mpi"
)

// ErrIncomplete marks a job in which some task did not join.
var ErrIncomplete = errors.New("not all tasks joined")

// Options say how a task joins its job.
type Options struct {
	// Rendezvous is where the user wants the tasks to connect, or nil to leave that to the launcher.
	Rendezvous *tcp.Rendezvous
	// Timeout is the longest that any later wait may go on with no progress.
	Timeout time.Duration
	// JoinTimeout is the longest wait for the other tasks to start. Zero stands for Timeout.
	JoinTimeout time.Duration
	// NeedsMPI says that a case names the mpi transport.
	NeedsMPI bool
}

// Join connects this task to the job's other tasks: at the rendezvous if one is given,
// else through the launcher's MPI, else over TCP wherever the launcher put task 0.
// Under Slurm it prefers TCP, unless MPI is needed.
func Join(launch mpi.Launch, o Options) (*Task, error) {
	t := &Task{Count: 1, Launch: launch, JoinedBy: "none", timeout: o.Timeout}
	limit := cmp.Or(o.JoinTimeout, o.Timeout)
	if limit > o.Timeout && (launch.Task == 0 || launch.Tasks == 1) {
		notice := time.AfterFunc(o.Timeout, func() { printError("still waiting for the other nodes, for up to %v (--join-timeout)", limit) })
		defer notice.Stop()
	}
	switch {
	case o.Rendezvous != nil:
		t.ByHand = launch.Tasks == 1
		return t, t.joinTCP(*o.Rendezvous, limit)
	case launch.Tasks == 1:
		return t, nil
	case !launch.OffersMPI:
		t.WhyNoMPI = "the launcher offers no MPI"
	case launch.Name == "slurm" && !o.NeedsMPI:
		return t, t.joinDeferringMPI(limit)
	default:
		_, err := mpi.Find(launch)
		if err == nil || os.Getenv("EPBENCH_MPI_LIB") != "" {
			return t, t.joinMPI(limit)
		}
		t.WhyNoMPI = err.Error()
	}
	derived, err := tcp.FromLauncher(launch.Task, launch.Tasks)
	if err != nil {
		return nil, fmt.Errorf("%s; and without MPI: %w", t.WhyNoMPI, err)
	}
	return t, t.joinTCP(derived, limit)
}

func (t *Task) joinTCP(r tcp.Rendezvous, limit time.Duration) error {
	r.Timeout = limit
	link, err := tcp.Join(r)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrIncomplete, err)
	}
	t.Index = r.Task
	t.Count = r.Tasks
	t.JoinedBy = "tcp"
	t.link = link
	return nil
}

// Stagger lets task 0 report first on a failure that all tasks may share but
// cannot tell each other of. Its exit usually makes the launcher end the rest.
func Stagger(launch mpi.Launch) {
	if launch.Task != 0 {
		time.Sleep(reportAllowance)
	}
}
