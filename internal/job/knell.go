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

// A knell is a robust futex, which the kernel rings as a rank begins to die. The
// rank can be reaped only once its memory and its GPU context are torn down,
// which takes far longer than its peers should wait.
type knell struct {
	list, offset, pending uintptr // the kernel's robust_list_head
	word                  atomic.Uint32
}

const (
	futexWait, futexWake         = 0, 1
	futexWaiters, futexOwnerDied = 1 << 31, 1 << 30
)

// arm takes a thread of its own, since libc keeps such a list for the others.
// Should the kernel refuse, the death still shows when the rank is reaped.
func (k *knell) arm() {
	armed := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		k.list, k.pending = uintptr(unsafe.Pointer(k)), uintptr(unsafe.Pointer(&k.word))
		k.word.Store(uint32(unix.Gettid()) | futexWaiters)
		_, _, _ = unix.Syscall(unix.SYS_SET_ROBUST_LIST, k.list, unsafe.Offsetof(k.word), 0)
		close(armed)
		select {}
	}()
	<-armed
}

func (k *knell) futex(operation uintptr, value uint32) {
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&k.word)), operation, uintptr(value), 0, 0, 0)
}

// listen calls died with the manner of a process's death, if it learns that
// before stop is called.
func (k *knell) listen(pid int, died func(syscall.WaitStatus)) (stop func()) {
	var stopped atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		for word := k.word.Load(); word&futexOwnerDied == 0; word = k.word.Load() {
			k.futex(futexWait, word)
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
			k.word.Store(futexOwnerDied)
			k.futex(futexWake, 1)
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
