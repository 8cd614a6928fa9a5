package mpi

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
	"time"

	"epbench/internal/testenv"
)

func pattern(from, to, number, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(from), byte(to), byte(number)}).Read(data)
	return data
}

func nextMessage(w *World) (from int, message []byte) {
	eventually("a message", func() (ok bool) {
		var err error
		from, message, ok, err = w.Receive()
		must(err)
		return ok
	})
	return from, message
}

func expectQuiet(w *World) {
	from, _, ok, err := w.Receive()
	must(err)
	expect(!ok, "stray message from task %d", from)
}

func flush(w *World) {
	eventually("sends", func() bool { expectQuiet(w); return !w.Busy() })
}

// Small messages follow large ones, which they could overtake.
func exchangeMessages(w *World) {
	sizes := []int{3 << 20, 0, 1, largeSize + 1, 7, largeSize, 1 << 20, 100}
	for to := range w.Size() {
		for number, size := range sizes {
			message := pattern(w.Rank(), to, number, size)
			must(w.Send(to, message))
			clear(message)
		}
	}
	expect(w.Busy(), "not busy with sends under way")
	received := make([]int, w.Size())
	for range w.Size() * len(sizes) {
		from, message := nextMessage(w)
		number := received[from]
		expect(bytes.Equal(message, pattern(from, w.Rank(), number, sizes[number])), "message %d from task %d is wrong", number, from)
		received[from]++
	}
	flush(w)
}

func TestMessagesArriveWholeAndInOrder(t *testing.T) { passEverywhere(t, 3, "exchange") }

func sendLargestMessage(w *World) {
	if w.Rank() == 1 {
		message := make([]byte, maxSize)
		message[maxSize-1] = 1
		must(w.Send(0, message))
		return
	}
	_, message := nextMessage(w)
	expect(len(message) == maxSize && message[maxSize-1] == 1, "got %d bytes", len(message))
}

func TestLargestMessage(t *testing.T) {
	testenv.Slow(t)
	pass(t, mpiNamed("openmpi"), 2, "largest")
}

func leaveMessagesUnread(w *World) {
	if w.Rank() == 1 {
		time.Sleep(100 * time.Millisecond) // task 0 is in Finalize by now
		must(w.Send(0, make([]byte, 4<<20)))
		must(w.Send(0, []byte("late")))
	}
}

func TestFinalizeWithMessagesUnread(t *testing.T) { passEverywhere(t, 2, "unread") }

func sendBadMessages(w *World) {
	expectError(w.Send(-1, nil), "task -1")
	expectError(w.Send(1, nil), "tasks 0 to 0")
	expectError(w.Send(0, make([]byte, maxSize+1)), "1 GiB")
	expect(!w.Busy(), "busy with nothing to do")
}

func TestSendRefusesBadArguments(t *testing.T) { pass(t, mpiNamed("mpich"), 1, "bad-messages") }

// Task 0 listens and task 1 is healthy. The rest, more than are received at
// once, stop in mid-message.
const (
	firstStopped = 2
	stoppedTasks = largeAtOnce + 1
	stoppedSize  = 8 << 20
)

func outliveStoppedSenders(w *World) {
	if w.Rank() == 0 {
		listenToStoppedSenders(w)
		return
	}
	// Large, so that the library has connected both ways before anyone stops.
	must(w.Send(0, binary.LittleEndian.AppendUint32(make([]byte, stoppedSize), uint32(os.Getpid()))))
	nextMessage(w)
	if w.Rank() < firstStopped {
		must(w.Send(0, []byte("small")))
	}
	must(w.Send(0, pattern(w.Rank(), 0, 0, stoppedSize)))
	if w.Rank() >= firstStopped {
		must(syscall.Kill(os.Getpid(), syscall.SIGSTOP))
	}
}

func listenToStoppedSenders(w *World) {
	pids := make([]int, w.Size())
	for range w.Size() - 1 {
		from, message := nextMessage(w)
		pids[from] = int(binary.LittleEndian.Uint32(message[stoppedSize:]))
	}
	for task := firstStopped; task < w.Size(); task++ {
		must(w.Send(task, nil))
	}
	for _, pid := range pids[firstStopped:] {
		eventually("a task to stop", func() bool {
			stat, err := os.ReadFile(procFile(pid, "stat"))
			return err == nil && bytes.Contains(stat, []byte(") T "))
		})
	}

	eventually("the stopped messages", func() bool { expectQuiet(w); return len(w.inbox.senders) == stoppedTasks })
	expect(w.Busy(), "not busy in mid-message")
	expect(w.inbox.largeUnderWay() <= largeAtOnce, "%d large messages at once", w.inbox.largeUnderWay())

	must(w.Send(1, nil))
	for _, size := range []int{len("small"), stoppedSize} {
		from, message := nextMessage(w)
		expect(from == 1 && len(message) == size, "got %d bytes from task %d, want %d from task 1", len(message), from, size)
	}
	for range 2000 { // more than the library's queue to a peer holds
		must(w.Send(firstStopped, make([]byte, 1000)))
	}
	expectQuiet(w)

	for _, pid := range pids[firstStopped:] {
		must(syscall.Kill(pid, syscall.SIGCONT))
	}
	for range stoppedTasks {
		from, message := nextMessage(w)
		expect(bytes.Equal(message, pattern(from, 0, 0, stoppedSize)), "the message from task %d is wrong", from)
	}
}

func TestStoppedSendersHoldUpNobody(t *testing.T) {
	testenv.Slow(t)
	forEachMPI(t, func(t *testing.T, m testenv.MPI) {
		// Otherwise the receiver reads the sender's memory without its help.
		pass(t, m, firstStopped+stoppedTasks, "stopped", "env",
			"OMPI_MCA_btl_vader_single_copy_mechanism=none", "OMPI_MCA_smsc=^cma",
			"UCX_TLS=posix,self", "MPIR_CVAR_CH4_CMA_ENABLE=0")
	})
}
