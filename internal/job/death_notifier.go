package job

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A deathNotifier is a robust futex, which the kernel wakes as a rank begins to exit. The
// rank can be reaped only once its memory and its GPU context are torn down,
// which takes far longer than its peers should wait.
type deathNotifier struct {
	list, offset, pending uintptr // the kernel's robust_list_head
	word                  atomic.Uint32
}

const (
	futexWait, futexWake         = 0, 1
	futexWaiters, futexOwnerDied = 1 << 31, 1 << 30
)

// arm takes a thread of its own, since libc keeps such a list for the others.
// Should the kernel refuse, the death still shows when the rank is reaped.
func (n *deathNotifier) arm() {
	armed := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		n.list, n.pending = uintptr(unsafe.Pointer(n)), uintptr(unsafe.Pointer(&n.word))
		n.word.Store(uint32(unix.Gettid()) | futexWaiters)
		_, _, _ = unix.Syscall(unix.SYS_SET_ROBUST_LIST, n.list, unsafe.Offsetof(n.word), 0)
		close(armed)
		select {}
	}()
	<-armed
}

func (n *deathNotifier) futex(operation uintptr, value uint32) {
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&n.word)), operation, uintptr(value), 0, 0, 0)
}

// listen calls died with a process's wait status, if it learns that
// before stop is called.
func (n *deathNotifier) listen(pid int, died func(syscall.WaitStatus)) (stop func()) {
	var stopped atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		for word := n.word.Load(); word&futexOwnerDied == 0; word = n.word.Load() {
			n.futex(futexWait, word)
		}
		for ; !stopped.Load(); time.Sleep(time.Millisecond) {
			if status := dyingStatus(pid); status != 0 {
				died(status)
				return
			}
		}
	}()
	return func() {
		select {
		case <-done: // and the page may be gone
		default:
			stopped.Store(true)
			n.word.Store(futexOwnerDied)
			n.futex(futexWake, 1)
			<-done
		}
	}
}

// dyingStatus is what wait will say of a process, or 0 if that is not known yet.
func dyingStatus(pid int) syscall.WaitStatus {
	const afterName = 49 // exit_code is field 52
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= afterName {
		return 0
	}
	code, _ := strconv.Atoi(string(fields[afterName]))
	if syscall.Signal(code) == syscall.SIGSTOP { // left over from before
		return 0
	}
	return syscall.WaitStatus(code)
}
