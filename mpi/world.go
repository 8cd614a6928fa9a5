package mpi

// #include "calls.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"epbench/internal/dl"

	"epbench/internal/threads"
)

// maxSize bounds a message and a transfer, whose sizes MPI holds in an int.
const maxSize = 1 << 30

// A World is this task's place in an MPI job.
type World struct {
	library       Library
	rank, size    int
	control, bulk C.mpi_handle // communicators
	outbox        outbox
	inbox         inbox
	finalized     atomic.Bool
}

var (
	initialized  atomic.Bool
	errFinalized = errors.New("MPI is already finalised")
)

// Open joins the job, using the library that [Find] returns. With no launcher
// the job is this process alone. The caller must be locked to the main thread,
// and may call Open once. It waits for every other task, with no deadline.
//
// It is an error if MPI and the launcher disagree on the rank or the size.
func Open(l Launch) (*World, error) {
	if l.Name == slurmLauncher && !l.OffersMPI {
		return nil, errors.New("srun started this job without MPI; add --mpi=pmix for Open MPI, or --mpi=pmi2 for MPICH")
	}
	library, err := Find(l)
	if err != nil {
		return nil, err
	}
	if initialized.Swap(true) {
		return nil, errors.New("MPI can be opened only once in a process")
	}
	if !l.OffersMPI {
		defer hideSlurm()()
	}
	resume := threads.Quiet() // Open MPI loads UCX only now
	rebind := keepAffinity()
	joined := C.mpi_join()
	rebind()
	resume()
	if joined.error != 0 {
		// MPI may be in no state to put the code into words.
		return nil, fmt.Errorf("initialise %s: MPI error %d; check that a plain MPI program runs under this launcher", library.Path, joined.error)
	}
	if joined.funneled == 0 {
		return nil, fmt.Errorf("%s lacks MPI_THREAD_FUNNELED; set %s to a build with threads", library.Path, libraryVariable)
	}
	w := &World{library: library, rank: int(joined.rank), size: int(joined.size), outbox: outbox{}}
	if err := w.agreesWith(l); err != nil {
		return nil, err
	}
	for _, communicator := range []*C.mpi_handle{&w.control, &w.bulk} {
		made := C.mpi_new_communicator()
		if err := errorOf(made.error); err != nil {
			return nil, fmt.Errorf("create a communicator with %s: %w", library.Path, err)
		}
		*communicator = made.handle
	}
	return w, nil
}

// keepAffinity undoes a binding that the library makes as it starts. MVAPICH2 binds the
// caller to one core, and every rank that the task starts would inherit that.
func keepAffinity() (restore func()) {
	const mostCPUs = 8192
	before := unix.NewCPUSet(mostCPUs)
	if unix.SchedGetaffinityDynamic(0, before) != nil {
		return func() {}
	}
	return func() { _ = unix.SchedSetaffinityDynamic(0, before) } // ranks that then share a core are reported
}

// hideSlurm keeps Open MPI from taking salloc's shell for an srun without MPI,
// and aborting.
func hideSlurm() (restore func()) {
	hidden := map[string]string{}
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "SLURM_") {
			hidden[name] = value
			_ = os.Unsetenv(name) // neither fails on a name from the environment
		}
	}
	return func() {
		for name, value := range hidden {
			_ = os.Setenv(name, value)
		}
	}
}

// agreesWith detects a library that did not get its rank and size from the launcher. If the launcher gives
// no task count, task 0 cannot detect that, but every other task can.
func (w *World) agreesWith(l Launch) error {
	if w.rank == l.Task && (w.size == l.Tasks || l.Tasks == 0) {
		return nil
	}
	place := fmt.Sprintf("task %d", l.Task)
	if l.Tasks > 0 {
		place += fmt.Sprintf(" of %d", l.Tasks)
	}
	return fmt.Errorf("%s (%s) makes this rank %d of %d, but it is %s under %s; set %s to the library that belongs to the launcher",
		w.library.Path, w.library.Version, w.rank, w.size, place, needOf(l, os.Getenv).launcher, libraryVariable)
}

// Rank returns this task's number, counted from 0.
func (w *World) Rank() int { return w.rank }

// Size returns the number of tasks.
func (w *World) Size() int { return w.size }

// Library returns the library in use.
func (w *World) Library() Library { return w.library }

// Finalize finishes this task's sends, waits for every other task to call
// Finalize, and leaves the job. It drops messages not yet received, and has no
// deadline.
func (w *World) Finalize() error {
	if err := w.settle(); err != nil {
		return fmt.Errorf("finalise MPI: %w", err)
	}
	w.finalized.Store(true)
	if code := C.mpi_leave(); code != 0 {
		return fmt.Errorf("finalise %s: MPI error %d", w.library.Path, code)
	}
	// Newer MPICH tells the launcher of a clean exit in an atexit handler, which Go never runs. The
	// launcher would treat this exit as a crash, and kill the other tasks.
	if w.library.ABI != openMPIABI.name && !dl.Static {
		C.mpi_run_exit_handlers()
	}
	return nil
}

// settle keeps receiving until no task has anything left to send, since a
// large send finishes only once it is received.
func (w *World) settle() error {
	if err := w.dropMessagesUntil(func() (bool, error) { return len(w.outbox) == 0, nil }); err != nil {
		return err
	}
	barrier := C.mpi_start_barrier(w.control)
	if err := errorOf(barrier.error); err != nil {
		return err
	}
	if err := w.dropMessagesUntil(func() (bool, error) { return isDone(barrier.handle) }); err != nil {
		return err
	}
	return w.dropMessagesUntil(func() (bool, error) { return !w.Busy(), nil })
}

func (w *World) dropMessagesUntil(condition func() (bool, error)) error {
	for {
		_, _, received, err := w.Receive()
		if err != nil {
			return err
		}
		if received {
			continue
		}
		if met, err := condition(); met || err != nil {
			return err
		}
		time.Sleep(100 * time.Microsecond)
	}
}

// Abort ends every task and makes the launcher exit with code. It does not
// return. Any goroutine may call it. Under srun --mpi=pmi2 Slurm kills the
// tasks first, and exits with 137.
func (w *World) Abort(code int) {
	if !w.finalized.Load() {
		C.mpi_abort_job(C.int(code))
	}
	os.Exit(code)
}

// check refuses what MPI would misread: a negative peer is a wildcard there.
func (w *World) check(peer, size int) error {
	switch {
	case peer < 0 || peer >= w.size:
		return fmt.Errorf("the job has tasks 0 to %d", w.size-1)
	case size < 0 || size > maxSize:
		return errors.New("the size must be from 0 to 1 GiB")
	}
	return nil
}

func isDone(request C.mpi_handle) (bool, error) {
	tested := C.mpi_test_request(request)
	return tested.done != 0, errorOf(tested.error)
}
