// Package threads keeps Go's runtime from running threads at a bad moment.
package threads

import (
	"bytes"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Reserve leaves idle threads, once, so that the runtime need not start any later.
var Reserve = sync.OnceFunc(func() {
	const spares = 6
	var locked, ended sync.WaitGroup
	locked.Add(spares)
	for range spares {
		ended.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	ended.Wait()
})

// Quiet stops the collector, and gives the other threads a moment to fall asleep.
// It is for loading UCX, which rewrites libc's mmap and so may crash a thread that
// is calling that: the collector's, or one that is starting.
func Quiet() (resume func()) {
	const patience = 50 * time.Millisecond // a library's thread may never sleep
	Reserve()
	resume = PauseCollector()
	for start := time.Now(); othersAwake() && time.Since(start) < patience; {
		nap(200 * time.Microsecond)
	}
	return resume
}

// nap is not time.Sleep, which would wake another thread to end it.
func nap(d time.Duration) { _ = unix.Nanosleep(new(unix.NsecToTimespec(int64(d))), nil) }

func othersAwake() bool {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	const folder = "/proc/self/task/"
	own := strconv.Itoa(unix.Gettid())
	all, _ := os.ReadDir(folder) // with no way to tell, there is nothing to wait for
	for _, thread := range all {
		stat, err := os.ReadFile(folder + thread.Name() + "/stat")
		if err == nil && thread.Name() != own && !bytes.Contains(stat, []byte(") S ")) {
			return true
		}
	}
	return false
}
