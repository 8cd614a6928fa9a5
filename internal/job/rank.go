package job

import (
	"bufio"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"epbench/internal/device"
	"epbench/internal/device/hostmem"
	"epbench/internal/limits"
)

// RankArgument is the first argument of a rank's process.
const RankArgument = limits.QuietArgument

// taskSocket is a rank's descriptor for its task.
const taskSocket = 3

// nobody is awaited by a rank that is not waiting.
const nobody = -1

// counters show that a rank is alive and making progress. They are in memory
// that its task can read without disturbing it.
type counters struct {
	work, waits, steps atomic.Uint64
	loading            atomic.Bool
	awaited            atomic.Int64 // plus one, so that zeroed memory says nobody

	deathNotifier deathNotifier
	plannedDeath  atomic.Bool // see Die
	note          atomic.Int64
}

func (v *counters) starting() bool { return v.work.Load() == 0 || v.loading.Load() }

const countersStride = 128

func countersAt(page *device.Region, local int) *counters {
	return (*counters)(unsafe.Pointer(&page.Bytes()[local*countersStride]))
}

// A Rank is one member of a run. It implements transport.Group.
type Rank struct {
	Role  string
	Input []byte
	Stage int // see RunStages

	rank, size int
	counters   *counters
	lossList   lossList
	lossesSeen int64
	ask        func(request) ([][]byte, error)
	poll       func() error // handles messages and deadlines, where the task is the rank
	heartbeat  func()       // does that even while steps keep coming; nil elsewhere
}

// Rank is this rank's number.
func (r *Rank) Rank() int { return r.rank }

// Size is the number of ranks.
func (r *Rank) Size() int { return r.size }

// Working shows that the rank is making progress with something long.
func (r *Rank) Working() error {
	r.counters.awaited.Store(nobody + 1)
	r.counters.work.Add(1)
	return r.poll()
}

// Waiting shows that the rank is alive, though held up by a peer.
func (r *Rank) Waiting(peer int) error {
	r.counters.awaited.Store(int64(peer) + 1)
	r.counters.waits.Add(1)
	return r.poll()
}

// Loading runs a call that loads a large library, and so may be silent for as
// long as a process may take to start, however short the timeout.
func (r *Rank) Loading(load func() error) error {
	r.counters.loading.Store(true)
	defer r.counters.loading.Store(false)
	return cmp.Or(load(), r.Working())
}

// Stepped shows that the rank has finished a step in which it heard from every
// peer. It is one addition, cheap enough for the timing loop.
func (r *Rank) Stepped() { r.counters.steps.Add(1) }

// Heartbeat lets a task that is the rank show that it is alive, to the tasks that
// take no part in its steps.
func (r *Rank) Heartbeat() {
	if r.heartbeat != nil {
		r.heartbeat()
	}
}

// A Body is what a rank does.
type Body func(*Rank) (Outcome, error)

// A startMessage is the first message from a task to a rank.
type startMessage struct {
	Rank, Size, Local, Stage int
	Role                     string
	Elastic                  bool
	Page, Input              []byte
}

// ServeRank is the whole life of a process started with RankArgument. It
// returns only if there is no task to tell of an error.
func ServeRank(body Body) error {
	if _, err := unix.GetsockoptInt(taskSocket, unix.SOL_SOCKET, unix.SO_TYPE); err != nil {
		return errors.New(RankArgument + " is for epbench's own use")
	}
	_ = os.WriteFile("/proc/self/comm", []byte("epbench"), 0) // else ps shows "exe"
	socket := os.NewFile(taskSocket, "task")
	encoder, decoder := gob.NewEncoder(socket), gob.NewDecoder(bufio.NewReader(socket))
	var start startMessage
	if err := decoder.Decode(&start); err != nil {
		return fmt.Errorf("read the task's first message: %w", err)
	}
	page, err := hostmem.Import(start.Page)
	if err != nil {
		return err
	}
	rank := &Rank{
		Role: start.Role, Input: start.Input, Stage: start.Stage, rank: start.Rank, size: start.Size,
		counters: countersAt(page, start.Local), lossList: lossListAt(page, start.Size),
		poll: func() error { return nil },
	}
	if start.Elastic {
		rank.counters.deathNotifier.arm()
	}
	rank.ask = func(r request) (parts [][]byte, err error) {
		if err := rank.sendRequest(encoder, r); err != nil {
			return nil, err
		}
		err = decoder.Decode(&parts)
		return parts, err
	}
	if err := rank.sendRequest(encoder, rank.runBody(body)); err != nil {
		return fmt.Errorf("report to the task: %w", err)
	}
	// Stay until the task ends the session, so that no peer fails because this rank has gone.
	_, err = socket.Read(make([]byte, 1))
	return fmt.Errorf("the task is gone: %w", err)
}

// runBody runs a body, and returns the rank's last request.
func (r *Rank) runBody(body Body) request {
	r.counters.work.Add(1)
	outcome, err := body(r)
	if err != nil {
		return request{Fault: faultOf(err)}
	}
	return request{Outcome: &outcome}
}
