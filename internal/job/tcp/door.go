package tcp

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const (
	// At most maxPending handshakes run at once. The oldest gives way to a
	// newcomer after pendingGrace, so that silent strangers cannot fill the places.
	maxPending   = 256
	pendingGrace = 500 * time.Millisecond

	acceptPause = 20 * time.Millisecond
)

// An arrival is a peer that named this job. It has either proved the token, or
// been turned away for the reason in refusal.
type arrival struct {
	conn *net.TCPConn
	transcript
	refusal error
}

// A door is task 0's listener. It lets through only peers that name this job.
type door struct {
	meeting  Rendezvous
	listener *net.TCPListener
	arrivals chan arrival
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

func openDoor(m Rendezvous) (*door, error) {
	listener, err := listen(m)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	d := &door{meeting: m, listener: listener, arrivals: make(chan arrival), cancel: cancel}
	d.running.Go(func() { d.accept(ctx) })
	return d, nil
}

func (d *door) port() int { return d.listener.Addr().(*net.TCPAddr).Port }

// close also ends the handshakes under way.
func (d *door) close() {
	d.cancel()
	_ = d.listener.Close()
	d.running.Wait()
}

func (d *door) accept(ctx context.Context) {
	var places [maxPending]place
	for next := 0; ctx.Err() == nil; next = (next + 1) % maxPending {
		conn, err := d.listener.AcceptTCP()
		if err != nil { // closed, or short of files until some strangers are gone
			pause(ctx, acceptPause)
			continue
		}
		places[next].vacate()
		greeting, cancel := context.WithTimeout(ctx, handshakeTime)
		places[next] = place{greeting, cancel, time.Now()}
		d.running.Go(func() {
			defer cancel()
			d.serve(greeting, conn)
		})
	}
}

// A place is held by one handshake.
type place struct {
	greeting context.Context
	cancel   context.CancelFunc
	since    time.Time
}

func (p place) vacate() {
	if p.greeting != nil {
		pause(p.greeting, pendingGrace-time.Since(p.since))
		p.cancel()
	}
}

// serve leaves conn to be closed when ctx ends, unless it hands it on.
func (d *door) serve(ctx context.Context, conn *net.TCPConn) {
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	t, err := d.greet(conn)
	if err == nil {
		if keep() && !d.announce(ctx, arrival{conn: conn, transcript: t}) {
			_ = conn.Close()
		}
		return
	}
	if errors.Is(err, errOtherVersion) || errors.Is(err, errOtherToken) {
		d.announce(ctx, arrival{conn: conn, refusal: err})
	}
	// To close with bytes unread is a reset, which could overtake what we said.
	_ = conn.CloseWrite()
	_, _ = io.CopyN(io.Discard, conn, maxOutcome)
}

func (d *door) announce(ctx context.Context, a arrival) (heard bool) {
	select {
	case d.arrivals <- a:
		return true
	case <-ctx.Done():
		return false
	}
}

func (d *door) greet(conn net.Conn) (t transcript, err error) {
	t.Lead = newHello(d.meeting)
	t.Worker, err = readHello(conn, t.Lead)
	if errors.Is(err, errOtherJob) || errors.Is(err, errOtherVersion) {
		_ = put(conn, t.Lead) // so that it sees the difference too
	}
	if err != nil {
		return t, err
	}
	if err := put(conn, t.Lead); err != nil {
		return t, err
	}
	var proof digest
	if err := get(conn, &proof); err != nil {
		return t, err
	}
	if !sameDigest(proof, t.workerProof(d.meeting.Token)) {
		// No proof goes with this, or anyone could fetch one to guess the token from.
		_ = put(conn, answer{Verdict: wrongToken})
		return t, errOtherToken
	}
	return t, nil
}

// pause sleeps, unless ctx ends first.
func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
