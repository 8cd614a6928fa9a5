package host

import (
	"bytes"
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
func WatchRunQueue() *RunQueue {
	q := &RunQueue{}
	q.fd, _ = unix.Open("/proc/thread-self/schedstat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	q.Lost()
	return q
}

// Lost is the time lost since the last call. It takes about a microsecond.
func (q *RunQueue) Lost() time.Duration {
	n, err := unix.Pread(q.fd, q.text[:], 0)
	if err != nil {
		return 0
	}
	_, rest, _ := bytes.Cut(q.text[:n], []byte(" "))
	field, _, _ := bytes.Cut(rest, []byte(" "))
	nanos, err := strconv.ParseInt(string(field), 10, 64)
	if err != nil {
		return 0
	}
	lost := time.Duration(nanos) - q.before
	q.before += lost
	return lost
}

// Close ends the watch.
func (q *RunQueue) Close() { _ = unix.Close(q.fd) } // nothing was written
