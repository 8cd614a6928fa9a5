package tcp

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

const (
	maxSize   = 1 << 30
	abortTime = time.Second
)

var errFinalized = errors.New("the link is already finalised")

// A Link is this task's connection to a job that joined over TCP. Any goroutine may
// call its methods.
type Link struct {
	rendezvous Rendezvous
	address    string
	peers      map[int]*peer
	inbox      *inbox
	traffic    traffic
	finalized  atomic.Bool
}

// traffic is what a Link's peers have in common.
type traffic struct {
	underWay atomic.Int64 // messages being written or read
	chunks   atomic.Int64 // grows while bytes move
}

func newLink(r Rendezvous, address string, conns map[int]*net.TCPConn) *Link {
	l := &Link{rendezvous: r, address: address, peers: map[int]*peer{}, inbox: newInbox()}
	for task, conn := range conns {
		_ = conn.SetDeadline(time.Time{})
		p := &peer{task: task, name: r.name(task), conn: conn, inbox: l.inbox, traffic: &l.traffic, gone: make(chan struct{})}
		l.peers[task] = p
		go p.read()
	}
	return l
}

// Address returns the host and port where the tasks joined. It is empty for a job
// of one task, which opens no port.
func (l *Link) Address() string { return l.address }

// Send queues a copy of a control message of up to 1 GiB, and never blocks.
// Messages to one task arrive in order. A worker may send only to task 0 and
// itself. What is sent to a task that is lost or has finalised is dropped.
func (l *Link) Send(to int, message []byte) error {
	var problem string
	switch {
	case l.finalized.Load():
		return errFinalized
	case to < 0 || to >= l.rendezvous.Tasks:
		problem = fmt.Sprintf("the job has tasks 0 to %d", l.rendezvous.Tasks-1)
	case len(message) > maxSize:
		problem = "the size must be from 0 to 1 GiB"
	case to == l.rendezvous.Task:
		l.inbox.put(delivery{from: to, message: bytes.Clone(message)})
		return nil
	case l.peers[to] == nil:
		problem = "over TCP a worker talks only to task 0"
	default:
		l.peers[to].send(message)
		return nil
	}
	return fmt.Errorf("send %d bytes to task %d: %s", len(message), to, problem)
}

// Receive returns a control message from any task, if one has arrived whole.
// It never blocks, and takes in only a few large messages at a time.
//
// A task that leaves without [Link.Finalize] is reported once, after its
// messages, as an error with from set. The other tasks are unaffected.
func (l *Link) Receive() (from int, message []byte, ok bool, err error) {
	if l.finalized.Load() {
		return 0, nil, false, errFinalized
	}
	d, found := l.inbox.take()
	return d.from, d.message, found && d.err == nil, d.err
}

// Busy says that a control message is on its way in or out, so that the
// caller should call [Link.Receive] again soon.
func (l *Link) Busy() bool {
	return !l.finalized.Load() && (l.traffic.underWay.Load() > 0 || !l.inbox.empty())
}

// Finalize finishes this task's sends, waits until each peer has read them or
// is gone, and leaves the job. It drops messages not yet received. Unlike
// MPI's, it does not wait for the others to finalise, and it gives up once
// nothing has moved for the rendezvous's Timeout.
func (l *Link) Finalize() error {
	if l.finalized.Swap(true) {
		return errFinalized
	}
	l.inbox.close()
	for _, p := range l.peers {
		p.closeWrite(true)
	}
	defer func() {
		for _, p := range l.peers {
			_ = p.conn.Close()
		}
	}()
	for {
		before := l.traffic.chunks.Load()
		late := l.awaitPeers(l.rendezvous.Timeout)
		if late == nil {
			return nil
		}
		if l.traffic.chunks.Load() == before {
			return fmt.Errorf("%s did not take the last messages within %v; check that it still runs", late.name, l.rendezvous.Timeout)
		}
	}
}

// Abort spends up to a second on this task's sends, and exits with code. It
// does not return. The peers find this task lost.
func (l *Link) Abort(code int) {
	l.inbox.close()
	for _, p := range l.peers {
		p.closeWrite(false)
	}
	l.awaitPeers(abortTime)
	os.Exit(code)
}

// awaitPeers waits for each peer to close its end, since to close ours while it
// still sends is a reset, which discards what the kernel has yet to deliver.
// It returns the first that did not.
func (l *Link) awaitPeers(limit time.Duration) *peer {
	expired := time.After(limit)
	for _, task := range slices.Sorted(maps.Keys(l.peers)) {
		select {
		case <-l.peers[task].gone:
		case <-expired:
			return l.peers[task]
		}
	}
	return nil
}
