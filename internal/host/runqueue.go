package host

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A RunQueue tells how long a thread was ready to run while others had its core.
type RunQueue struct {
	fd     int
	before time.Duration
	text   [80]byte
}

// WatchRunQueue starts on the calling thread, which must be locked. Where the
// kernel keeps no such count, no time is ever lost.
func WatchRunQueue() *RunQueue { return watchRunQueue("thread-self") }

func watchRunQueue(thread string) *RunQueue {
	q := &RunQueue{}
	q.fd, _ = unix.Open("/proc/"+thread+"/schedstat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	q.Lost()
	return q
}

// Lost is the time lost since the last call. It takes about a microsecond.
func (q *RunQueue) Lost() time.Duration {
	_, waited := q.read()
	lost := max(0, waited-q.before)
	q.before += lost
	return lost
}

// read returns how long the thread has run and waited in all, or zeros.
func (q *RunQueue) read() (ran, waited time.Duration) {
	n, err := unix.Pread(q.fd, q.text[:], 0)
	if err != nil {
		return 0, 0
	}
	first, rest, _ := bytes.Cut(q.text[:n], []byte(" "))
	second, _, _ := bytes.Cut(rest, []byte(" "))
	ranNanos, _ := strconv.ParseInt(string(first), 10, 64)
	waitedNanos, _ := strconv.ParseInt(string(second), 10, 64)
	return time.Duration(ranNanos), time.Duration(waitedNanos)
}

// Close ends the watch.
func (q *RunQueue) Close() { _ = unix.Close(q.fd) } // nothing was written

// A ChildQueue tells how long the main thread of a child process waited for a core that neither
// this process nor the child's other threads can have had. That is a lower bound of its loss to others.
type ChildQueue struct {
	*RunQueue
	pid       int
	ownBefore time.Duration
}

// WatchChildQueue starts on the process.
func WatchChildQueue(pid int) *ChildQueue {
	q := &ChildQueue{RunQueue: watchRunQueue(strconv.Itoa(pid)), pid: pid}
	q.Lost()
	return q
}

// Lost is the time lost since the last call.
func (q *ChildQueue) Lost() time.Duration {
	mainThread, _ := q.read()
	own := cpuTime(os.Getpid()) + cpuTime(q.pid) - mainThread
	lost := q.RunQueue.Lost() - (own - q.ownBefore)
	q.ownBefore = own
	return max(0, lost)
}

// cpuTime is the time that all threads of a process have run, or zero.
func cpuTime(pid int) time.Duration {
	// This is the id that clock_getcpuclockid returns.
	clock := int32(^pid<<3 | 2)
	var spent unix.Timespec
	_ = unix.ClockGettime(clock, &spent)
	return time.Duration(spent.Nano())
}
