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
	// At most maxPending handshakes run at once. The oldest is dropped for a
	// new one after pendingGrace, so that idle connections cannot fill the slots.
	maxPending   = 256
	pendingGrace = 500 * time.Millisecond

	acceptPause = 20 * time.Millisecond
)

// A candidate is a peer that named this job. It has either proved the token, or
// been rejected for the reason in refusal.
type candidate struct {
	conn *net.TCPConn
	transcript
	refusal error
}

// A server is task 0's listener. It passes on only peers that name this job.
type server struct {
	rendezvous Rendezvous
	listener   *net.TCPListener
	candidates chan candidate
	cancel     context.CancelFunc
	running    sync.WaitGroup
}

func startServer(r Rendezvous) (*server, error) {
	listener, err := listen(r)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &server{rendezvous: r, listener: listener, candidates: make(chan candidate), cancel: cancel}
	s.running.Go(func() { s.accept(ctx) })
	return s, nil
}

func (s *server) port() int { return s.listener.Addr().(*net.TCPAddr).Port }

// close also ends the handshakes under way.
func (s *server) close() {
	s.cancel()
	_ = s.listener.Close()
	s.running.Wait()
}

func (s *server) accept(ctx context.Context) {
	var slots [maxPending]slot
	for next := 0; ctx.Err() == nil; next = (next + 1) % maxPending {
		conn, err := s.listener.AcceptTCP()
		if err != nil { // closed, or short of files until some idle connections are closed
			pause(ctx, acceptPause)
			continue
		}
		slots[next].evict()
		handshakeCtx, cancel := context.WithTimeout(ctx, handshakeTime)
		slots[next] = slot{handshakeCtx, cancel, time.Now()}
		s.running.Go(func() {
			defer cancel()
			s.serve(handshakeCtx, conn)
		})
	}
}

// A slot is held by one handshake.
type slot struct {
	ctx    context.Context
	cancel context.CancelFunc
	since  time.Time
}

func (h slot) evict() {
	if h.ctx != nil {
		pause(h.ctx, pendingGrace-time.Since(h.since))
		h.cancel()
	}
}

// serve leaves conn to be closed when ctx ends, unless it hands it on.
func (s *server) serve(ctx context.Context, conn *net.TCPConn) {
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	t, err := s.handshake(conn)
	if err == nil {
		if keep() && !s.deliver(ctx, candidate{conn: conn, transcript: t}) {
			_ = conn.Close()
		}
		return
	}
	if errors.Is(err, errOtherVersion) || errors.Is(err, errOtherToken) {
		s.deliver(ctx, candidate{conn: conn, refusal: err})
	}
	// To close with bytes unread is a reset, which could overtake what we said.
	_ = conn.CloseWrite()
	_, _ = io.CopyN(io.Discard, conn, maxOutcome)
}

func (s *server) deliver(ctx context.Context, a candidate) (delivered bool) {
	select {
	case s.candidates <- a:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *server) handshake(conn net.Conn) (t transcript, err error) {
	t.Leader = newHello(s.rendezvous)
	t.Worker, err = readHello(conn, t.Leader)
	if errors.Is(err, errOtherJob) || errors.Is(err, errOtherVersion) {
		_ = put(conn, t.Leader) // so that it sees the difference too
	}
	if err != nil {
		return t, err
	}
	if err := put(conn, t.Leader); err != nil {
		return t, err
	}
	var proof digest
	if err := get(conn, &proof); err != nil {
		return t, err
	}
	if !sameDigest(proof, t.workerProof(s.rendezvous.Token)) {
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
