// Package job runs ranks and enforces their timeouts.
//
// A task is a process that the launcher started. It starts its ranks as child processes, relays their
// collectives through task 0, and monitors them. When anything fails, task 0 picks the root cause from the
// errors that follow it, and every task gets that same error.
package job

import (
	"fmt"
	"os"
	"slices"
	"time"

	"epbench/internal/console"
	"epbench/mpi"
)

// A link carries messages between task 0 and each other task. Only Finalize
// may block.
type link interface {
	Send(to int, message []byte) error
	Receive() (from int, message []byte, ok bool, err error)
	Busy() bool
	Finalize() error
	Abort(code int)
}

// A Task is this process's place among those that the launcher started. Only
// the locked main thread may use it.
type Task struct {
	Index, Count int
	Launch       mpi.Launch
	JoinedBy     string     // "mpi", "tcp", or "none" for a lone task
	WhyNoMPI     string     // where a launcher's tasks had to meet over TCP
	ByHand       bool       // the user started each task, and watches each
	World        *mpi.World // nil where MPI is not in use
	Hosts        []string   // by task, for errors; set once the caller knows them

	mpiDeferred bool // StartMPI may still start it

	link     link
	timeout  time.Duration
	sessions int
	wasRank  bool      // in the last session, which thus left nothing to reap
	early    []message // for a session that has not begun here

	reporter int  // the task that reports for the job
	broken   bool // tasks can no longer work together
}

const (
	// startAllowance is the least that loading libraries and starting processes
	// may take, however short the timeout.
	startAllowance = 10 * time.Second
	// reportAllowance is how long tasks leave another to report before they end the job.
	reportAllowance = 2 * time.Second
	// failureCode is the exit code of a job that was cut short.
	failureCode = 1
)

// Reports says whether this task prints the job's results and errors. That is
// task 0, or task 1 once task 0 is lost.
func (t *Task) Reports() bool { return t.Index == t.reporter }

// Broken says that nothing more can be run.
func (t *Task) Broken() bool { return t.broken }

// Allgather gives every task each task's value.
func Allgather[T any](t *Task, value T) ([]T, error) {
	var parts [][]byte
	_, err := t.run("task", Run{Ranks: slices.Repeat([]int{1}, t.Count), Inside: func(r *Rank) (_ Outcome, err error) {
		parts, err = r.Allgather(Encode(value))
		return Outcome{}, err
	}})
	if err != nil {
		return nil, err
	}
	return DecodeEach[T](parts)
}

// Finish leaves the job, once all tasks have come this far, and returns the
// highest of their exit codes. It does not return from a broken job.
func (t *Task) Finish(code int) int {
	if t.link == nil {
		return code
	}
	if !t.broken {
		codes, err := Allgather(t, code)
		if err == nil {
			t.pointToReporter(slices.Max(codes))
			return t.finalize(slices.Max(codes))
		}
		if t.Reports() {
			printError("%v", err)
		}
	}
	t.pointToReporter(failureCode)
	if t.Reports() || t.ByHand {
		time.Sleep(100 * time.Millisecond) // launchers drop output that is still on its way
	} else {
		time.Sleep(reportAllowance)
	}
	time.AfterFunc(reportAllowance, func() { os.Exit(failureCode) })
	t.link.Abort(failureCode)
	return failureCode
}

// pointToReporter keeps a task with a terminal of its own from failing silently.
func (t *Task) pointToReporter(code int) {
	if code != 0 && t.ByHand && !t.Reports() {
		printError("the job failed; the node started with --rank=%d says why", t.reporter)
	}
}

// finalize cannot fail the job, whose results are out by now.
func (t *Task) finalize(code int) int {
	watchdog := time.AfterFunc(min(max(t.timeout, reportAllowance), startAllowance), func() {
		exit(code, "warning: task %d could not leave the job cleanly; the results are not affected", t.Index)
	})
	defer watchdog.Stop()
	if err := t.link.Finalize(); err != nil {
		printError("warning: task %d: %v; the results are not affected", t.Index, err)
	}
	return code
}

func printError(format string, args ...any) {
	fmt.Fprintf(console.Stderr, "epbench: "+format+"\n", args...)
}

func exit(code int, format string, args ...any) {
	printError(format, args...)
	os.Exit(code)
}
