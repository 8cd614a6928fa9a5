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

// vitals are a rank's signs of life, in memory that its task can read without
// disturbing it.
type vitals struct {
	work, waits, steps atomic.Uint64
	loading            atomic.Bool
	awaited            atomic.Int64 // plus one, so that zeroed memory says nobody

	knell  knell
	doomed atomic.Bool // see Die
	note   atomic.Int64
}

func (v *vitals) starting() bool { return v.work.Load() == 0 || v.loading.Load() }

const vitalsStride = 128

func vitalsAt(page *device.Region, local int) *vitals {
	return (*vitals)(unsafe.Pointer(&page.Bytes()[local*vitalsStride]))
}

// A Rank is one member of a run. It implements transport.Group.
type Rank struct {
	Role  string
	Input []byte
	Stage int // see RunStages

	rank, size int
	vitals     *vitals
	board      board
	lossesSeen int64
	ask        func(request) ([][]byte, error)
	attend     func() error // does the task's duties, where the task is the rank
	beat       func()       // does them even while steps keep coming; nil elsewhere
}

// Rank is this rank's number.
func (r *Rank) Rank() int { return r.rank }

// Size is the number of ranks.
func (r *Rank) Size() int { return r.size }

// Working shows that the rank is getting on with something long.
func (r *Rank) Working() error {
	r.vitals.awaited.Store(nobody + 1)
	r.vitals.work.Add(1)
	return r.attend()
}

// Waiting shows that the rank is alive, though held up by a peer.
func (r *Rank) Waiting(peer int) error {
	r.vitals.awaited.Store(int64(peer) + 1)
	r.vitals.waits.Add(1)
	return r.attend()
}

// Loading runs a call that loads a large library, and so may be silent for as
// long as a process may take to start, however short the timeout.
func (r *Rank) Loading(load func() error) error {
	r.vitals.loading.Store(true)
	defer r.vitals.loading.Store(false)
	return cmp.Or(load(), r.Working())
}

// Stepped shows that the rank has finished a step in which it heard from every
// peer. It is one addition, cheap enough for the timing loop.
func (r *Rank) Stepped() { r.vitals.steps.Add(1) }

// Beat lets a task that is the rank show that it is alive, to the tasks that
// take no part in its steps.
func (r *Rank) Beat() {
	if r.beat != nil {
		r.beat()
	}
}

// A Body is what a rank does.
type Body func(*Rank) (Outcome, error)

// A briefing is the first thing that a task tells a rank.
type briefing struct {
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
	var brief briefing
	if err := decoder.Decode(&brief); err != nil {
		return fmt.Errorf("hear from the task: %w", err)
	}
	page, err := hostmem.Import(brief.Page)
	if err != nil {
		return err
	}
	rank := &Rank{
		Role: brief.Role, Input: brief.Input, Stage: brief.Stage, rank: brief.Rank, size: brief.Size,
		vitals: vitalsAt(page, brief.Local), board: boardAt(page, brief.Size),
		attend: func() error { return nil },
	}
	if brief.Elastic {
		rank.vitals.knell.arm()
	}
	rank.ask = func(r request) (parts [][]byte, err error) {
		if err := rank.tell(encoder, r); err != nil {
			return nil, err
		}
		err = decoder.Decode(&parts)
		return parts, err
	}
	if err := rank.tell(encoder, rank.perform(body)); err != nil {
		return fmt.Errorf("report to the task: %w", err)
	}
	// Stay until the task ends the session, so that no peer fails for want of this rank.
	_, err = socket.Read(make([]byte, 1))
	return fmt.Errorf("the task is gone: %w", err)
}

// perform runs a body, and returns the rank's last request.
func (r *Rank) perform(body Body) request {
	r.vitals.work.Add(1)
	outcome, err := body(r)
	if err != nil {
		return request{Fault: faultOf(err)}
	}
	return request{Outcome: &outcome}
}
