package tcp

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"time"
)

const (
	// Each port is tried portDelay after the one before, since the first nearly
	// always serves, and a silent program on it must not hide the rest.
	portDelay = 200 * time.Millisecond

	firstRetry = 10 * time.Millisecond
	lastRetry  = 500 * time.Millisecond
)

// An admission is a worker's accepted connection to task 0, while other workers are still to join.
type admission struct {
	conn      *net.TCPConn
	address   string
	remaining time.Duration
}

// joinAsWorker is a worker's side of Join.
func joinAsWorker(r Rendezvous) (*Link, error) {
	s, err := findLeader(r)
	if err != nil {
		return nil, err
	}
	_ = s.conn.SetReadDeadline(time.Now().Add(s.remaining + handshakeTime))
	reason, err := readOutcome(s.conn)
	if err == nil && reason == "" {
		return newLink(r, s.address, map[int]*net.TCPConn{0: s.conn}), nil
	}
	_ = s.conn.Close()
	if err != nil {
		return nil, fmt.Errorf("lost task 0 at %s before all tasks had joined: %w; see its own output", s.address, cause(err))
	}
	return nil, leaderError{errors.New(reason)}
}

// ErrFromLeader marks a failure that task 0 told this worker of, and so reports too.
var ErrFromLeader = errors.New("task 0 reports this too")

type leaderError struct{ error }

func (leaderError) Is(target error) bool { return target == ErrFromLeader }

// findLeader tries every port until task 0 admits this worker or refuses it.
func findLeader(r Rendezvous) (admission, error) {
	ctx, cancel := context.WithTimeout(context.Background(), r.Timeout)
	defer cancel()
	admissions, failures := make([]admission, len(r.Ports)), make([]error, len(r.Ports))
	var searches sync.WaitGroup
	for i, port := range r.Ports {
		searches.Go(func() {
			pause(ctx, time.Duration(i)*min(portDelay, r.Timeout/time.Duration(2*len(r.Ports))))
			admissions[i], failures[i] = dialWithRetries(ctx, r, port)
			cancel()
		})
	}
	searches.Wait()
	for i, err := range failures {
		if err == nil {
			return admissions[i], nil
		}
	}
	for _, err := range failures {
		if errors.As(err, new(refusal)) {
			return admission{}, fmt.Errorf("%s was rejected %w", r.name(r.Task), err)
		}
	}
	return admission{}, fmt.Errorf("%s did not find task 0 at %s within %v: %w; check that task 0 starts and that this node can reach it (--master-addr gives its address), or raise --join-timeout",
		r.name(r.Task), r.searched(), r.Timeout, cause(failures[0]))
}

func (r Rendezvous) searched() string {
	switch {
	case len(r.otherHosts) > 0:
		return fmt.Sprintf("ports %v of any node", r.Ports)
	case len(r.Ports) > 1:
		return fmt.Sprintf("ports %v of %s", r.Ports, r.Host)
	}
	return hostPort(r.Host, r.Ports[0])
}

func dialWithRetries(ctx context.Context, r Rendezvous, port int) (admission, error) {
	hosts := append([]string{r.Host}, r.otherHosts...)
	var failure error
	for retry := firstRetry; ; retry = min(2*retry, lastRetry) {
		for _, host := range hosts {
			s, err := dialOnce(ctx, r, hostPort(host, port))
			if err == nil || errors.As(err, new(refusal)) {
				return s, err
			}
			// A try that was cut short says less than the one before it.
			if failure == nil || !errors.Is(err, errNoAnswer) {
				failure = err
			}
			if ctx.Err() != nil {
				return admission{}, failure
			}
		}
		pause(ctx, retry/2+rand.N(retry/2)) // with jitter, so that workers do not retry together
	}
}

var errNoAnswer = errors.New("no answer")

// dialOnce connects and shakes hands once.
func dialOnce(ctx context.Context, r Rendezvous, address string) (admission, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTime)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
		var remaining time.Duration
		if remaining, err = workerHandshake(conn, r, address); err == nil && keep() {
			return admission{conn.(*net.TCPConn), address, remaining}, nil
		}
	}
	if deadline, _ := ctx.Deadline(); !errors.As(err, new(refusal)) && (ctx.Err() != nil || time.Until(deadline) <= 0) {
		err = errNoAnswer
	}
	return admission{}, err
}
