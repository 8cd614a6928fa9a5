package job

import (
	"errors"
	"fmt"
	"os"
	"time"

	"epbench/internal/job/tcp"
	"epbench/internal/qos"
	"epbench/mpi"
)

// ErrIncomplete marks a job whose tasks could not all be brought together.
var ErrIncomplete = errors.New("the tasks did not meet")

// Join meets the job's other tasks: at a meeting if one is given, else through
// the launcher's MPI, else over TCP wherever the launcher put task 0. The
// timeout is the longest that any wait may go on with no progress.
func Join(launch mpi.Launch, meeting *tcp.Meeting, timeout time.Duration) (*Task, error) {
	t := &Task{Count: 1, Launch: launch, JoinedBy: "none", timeout: timeout}
	switch {
	case meeting != nil:
		t.ByHand = launch.Tasks == 1
		return t, t.joinTCP(*meeting)
	case launch.Tasks == 1:
		return t, nil
	case !launch.OffersMPI:
		t.WhyNoMPI = "the launcher offers no MPI"
	default:
		_, err := mpi.Find(launch)
		if err == nil || os.Getenv("EPBENCH_MPI_LIB") != "" {
			return t, t.joinMPI()
		}
		t.WhyNoMPI = err.Error()
	}
	derived, err := tcp.FromLauncher(launch.Task, launch.Tasks)
	if err != nil {
		return nil, fmt.Errorf("%s; and without MPI: %w", t.WhyNoMPI, err)
	}
	return t, t.joinTCP(derived)
}

func (t *Task) joinMPI() error {
	limit := max(t.timeout, startAllowance)
	watchdog := time.AfterFunc(limit, func() {
		Stagger(t.Launch)
		exit(failureCode, "task %d: MPI did not start within %v; a task is missing or cannot be reached", t.Launch.Task, limit)
	})
	defer watchdog.Stop()
	// An MPI's UCX reads its settings now. Ranks must not inherit these, as a case may set others.
	undo, err := qos.Export(qos.Read().ForUCX())
	defer undo()
	if err != nil {
		return err
	}
	world, err := mpi.Open(t.Launch)
	if err == nil {
		t.Index, t.Count, t.JoinedBy, t.World, t.link = world.Rank(), world.Size(), "mpi", world, world
	}
	return err
}

func (t *Task) joinTCP(meeting tcp.Meeting) error {
	meeting.Timeout = t.timeout
	link, err := tcp.Join(meeting)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrIncomplete, err)
	}
	t.Index, t.Count, t.JoinedBy, t.link = meeting.Task, meeting.Tasks, "tcp", link
	return nil
}

// Stagger gives task 0 the first word on a failure that all tasks may share but
// cannot discuss. Its exit usually makes the launcher end the rest.
func Stagger(launch mpi.Launch) {
	if launch.Task != 0 {
		time.Sleep(reportAllowance)
	}
}
