package verbs

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"runtime"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"epbench/internal/testenv"
)

// A loop is a port that writes to itself, from the first half of its memory to
// the second. The signal comes last.
type loop struct {
	*Port
	t        *testing.T
	memory   *Memory
	from, to []byte
	signal   []byte
}

func newLoop(t *testing.T, size int) *loop {
	port, err := Open("/sys", testenv.RDMADevice(t), GIDChoice{})
	must(t, err)
	all, err := syscall.Mmap(-1, 0, 2*size+8, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	must(t, err)
	memory, err := port.Register(uint64(uintptr(unsafe.Pointer(&all[0]))), int64(len(all)), true)
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(memory.Close(), port.Close(), syscall.Munmap(all))) })
	_, _ = rand.Read(all[:size])
	return &loop{port, t, memory, all[:size], all[size : 2*size], all[2*size:]}
}

func (l *loop) connect() (near, far *Queue) {
	const depth = 8
	near, errNear := l.NewQueue(depth, 0)
	far, errFar := l.NewQueue(depth, 0)
	must(l.t, errors.Join(errNear, errFar))
	l.t.Cleanup(func() { must(l.t, errors.Join(near.Close(), far.Close())) })
	must(l.t, errors.Join(near.Connect(far.Address(), Route{}), far.Connect(near.Address(), Route{})))
	return near, far
}

func (l *loop) send(piece int64, stamp uint64) Send {
	size := int64(len(l.from))
	return Send{From: l.memory.Local(0), To: l.memory.Remote(size), Size: size, Piece: piece, Signal: l.memory.Remote(2 * size), Stamp: stamp}
}

func (l *loop) stamp() uint64 { return binary.NativeEndian.Uint64(l.signal) }

func (l *loop) until(what string, happened func() bool) {
	for deadline := time.Now().Add(2 * time.Minute); !happened(); runtime.Gosched() {
		if time.Now().After(deadline) {
			l.t.Fatal("gave up waiting for ", what)
		}
	}
}

func TestALongSendWaitsForRoomAndItsSignalComesLast(t *testing.T) {
	const size = 40_000
	for _, c := range []struct{ piece, longest, writes int64 }{{0, 1 << 20, 1}, {70, 1 << 20, 572}, {0, 1000, 40}, {3000, 1000, 40}} {
		l := newLoop(t, size)
		l.longest = uint64(c.longest)
		queue, _ := l.connect()
		var batch Batch
		batch.Add(queue, l.send(c.piece, 7), 0)
		l.until("the signal", func() bool {
			if batch.Progress() >= 0 {
				t.Fatal(queue.Err())
			}
			return l.stamp() == 7
		})
		if !bytes.Equal(l.to, l.from) {
			t.Errorf("%+v: the signal came before its data", c)
		}
		l.until("the completions", func() bool { return batch.Progress() < 0 && batch.Done() })
		if posted := int64(queue.c.posted); posted != c.writes+1 {
			t.Errorf("%+v: %d work requests", c, posted)
		}
	}
}

func TestAClosedQueueTakesNoWriteAndHoldsUpNoOther(t *testing.T) {
	cut, sound := newLoop(t, 1000), newLoop(t, 1000)
	orphan, closed := cut.connect()
	queue, _ := sound.connect()
	must(t, closed.Close())

	var batch Batch
	batch.Add(orphan, cut.send(0, 1), 5)
	cut.until("the failure", func() bool { return batch.Progress() == 5 })
	if !errors.Is(orphan.Err(), RetriesExceeded) || cut.stamp() != 0 || bytes.Equal(cut.to, cut.from) {
		t.Errorf("got %v, and signal %d", orphan.Err(), cut.stamp())
	}
	batch.Add(queue, sound.send(10, 2), 6)
	sound.until("the other send", func() bool { return batch.Progress() == 5 && sound.stamp() == 2 })
	batch.Forget(orphan)
	sound.until("an empty batch", func() bool { return batch.Progress() < 0 && batch.Done() })
}

func TestSendsWithImmediatesOutlastThePostedReceives(t *testing.T) {
	l := newLoop(t, 3000)
	near, far := l.connect()
	must(t, far.ExpectImmediates())
	var batch Batch
	for stamp := uint64(1); stamp <= 2*receives; stamp++ {
		clear(l.to)
		send := l.send(0, stamp)
		send.Immediate = Immediate(int(stamp%Channels), stamp)
		if far.Received(send.Immediate) {
			t.Fatalf("immediate %d came before it was sent", stamp)
		}
		batch.Add(near, send, 0)
		l.until("the immediate", func() bool { return batch.Progress() < 0 && far.Received(send.Immediate) })
		if !bytes.Equal(l.to, l.from) || l.stamp() != stamp {
			t.Fatalf("immediate %d came before its data", stamp)
		}
		l.until("the completion", func() bool { return batch.Progress() < 0 && batch.Done() })
	}
}
