package tcp

import (
	"sync"
	"time"
)

const (
	// At most largeAtOnce messages above largeSize are held at a time, so that
	// a gather does not hold every task's samples at once. Smaller ones count
	// against their own sender only. The rest wait in the network.
	largeSize   = 64 << 10
	largeAtOnce = 4
	smallAtOnce = 8

	// A message of which no chunk comes for stallTime no longer counts, so
	// that stopped senders do not shut out the rest.
	stallTime = time.Second
)

// A delivery is a whole message, or the report that its sender is lost.
type delivery struct {
	from    int
	message []byte
	err     error
	room    reservation
}

// An inbox holds deliveries, oldest first, until the caller takes them.
type inbox struct {
	large  semaphore
	closed chan struct{}
	close  func() // from then on, whatever comes is read and dropped

	mutex sync.Mutex
	queue []delivery
}

// A semaphore holds a value for each slot that is taken.
type semaphore chan struct{}

// A reservation is one message's slot. It may be released more than once.
type reservation struct{ release func() }

func newInbox() *inbox {
	in := &inbox{large: make(semaphore, largeAtOnce), closed: make(chan struct{})}
	in.close = sync.OnceFunc(func() { close(in.closed) })
	return in
}

// reserve waits for room for a message, and fails once the inbox is closed.
func (in *inbox) reserve(size int, small semaphore) (room reservation, ok bool) {
	from := small
	if size > largeSize {
		from = in.large
	}
	select {
	case from <- struct{}{}:
		return reservation{sync.OnceFunc(func() { <-from })}, true
	case <-in.closed:
		return reservation{}, false
	}
}

// releaseIfStalled releases the slot unless keep is called within stallTime.
func (r reservation) releaseIfStalled() (keep func() bool) {
	return time.AfterFunc(stallTime, r.release).Stop
}

func (in *inbox) put(d delivery) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	in.queue = append(in.queue, d)
}

func (in *inbox) take() (d delivery, ok bool) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	if len(in.queue) == 0 {
		return delivery{}, false
	}
	d = in.queue[0]
	in.queue[0], in.queue = delivery{}, in.queue[1:]
	if d.room.release != nil {
		d.room.release()
	}
	return d, true
}

func (in *inbox) empty() bool {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	return len(in.queue) == 0
}
