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

// A seat is a worker's place in a job that is not yet whole.
type seat struct {
	conn      *net.TCPConn
	address   string
	remaining time.Duration
}

// attend is a worker's side of Join.
func attend(m Rendezvous) (*Link, error) {
	s, err := findSeat(m)
	if err != nil {
		return nil, err
	}
	_ = s.conn.SetReadDeadline(time.Now().Add(s.remaining + handshakeTime))
	reason, err := readOutcome(s.conn)
	if err == nil && reason == "" {
		return newLink(m, s.address, map[int]*net.TCPConn{0: s.conn}), nil
	}
	_ = s.conn.Close()
	if err != nil {
		return nil, fmt.Errorf("lost task 0 at %s before the job was whole: %w; see its own output", s.address, cause(err))
	}
	return nil, hearsay{errors.New(reason)}
}

// ErrHearsay marks a failure that task 0 told this worker of, and so reports too.
var ErrHearsay = errors.New("task 0 says so")

type hearsay struct{ error }

func (hearsay) Is(target error) bool { return target == ErrHearsay }

// findSeat tries every port until task 0 admits this worker or refuses it.
func findSeat(m Rendezvous) (seat, error) {
	ctx, cancel := context.WithTimeout(context.Background(), m.Timeout)
	defer cancel()
	seats, failures := make([]seat, len(m.Ports)), make([]error, len(m.Ports))
	var searches sync.WaitGroup
	for i, port := range m.Ports {
		searches.Go(func() {
			pause(ctx, time.Duration(i)*min(portDelay, m.Timeout/time.Duration(2*len(m.Ports))))
			seats[i], failures[i] = keepKnocking(ctx, m, port)
			cancel()
		})
	}
	searches.Wait()
	for i, err := range failures {
		if err == nil {
			return seats[i], nil
		}
	}
	for _, err := range failures {
		if errors.As(err, new(refusal)) {
			return seat{}, fmt.Errorf("%s was turned away %w", m.name(m.Task), err)
		}
	}
	return seat{}, fmt.Errorf("%s did not find task 0 at %s within %v: %w; check that task 0 starts and that this node can reach it (--master-addr gives its address), or raise --join-timeout",
		m.name(m.Task), m.searched(), m.Timeout, cause(failures[0]))
}

func (m Rendezvous) searched() string {
	switch {
	case len(m.otherHosts) > 0:
		return fmt.Sprintf("ports %v of any node", m.Ports)
	case len(m.Ports) > 1:
		return fmt.Sprintf("ports %v of %s", m.Ports, m.Host)
	}
	return hostPort(m.Host, m.Ports[0])
}

func keepKnocking(ctx context.Context, m Rendezvous, port int) (seat, error) {
	hosts := append([]string{m.Host}, m.otherHosts...)
	var failure error
	for retry := firstRetry; ; retry = min(2*retry, lastRetry) {
		for _, host := range hosts {
			s, err := knock(ctx, m, hostPort(host, port))
			if err == nil || errors.As(err, new(refusal)) {
				return s, err
			}
			// A try that was cut short says less than the one before it.
			if failure == nil || !errors.Is(err, errNoAnswer) {
				failure = err
			}
			if ctx.Err() != nil {
				return seat{}, failure
			}
		}
		pause(ctx, retry/2+rand.N(retry/2)) // out of step with the other workers
	}
}

var errNoAnswer = errors.New("no answer")

// knock is one try.
func knock(ctx context.Context, m Rendezvous, address string) (seat, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTime)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
		var remaining time.Duration
		if remaining, err = introduce(conn, m, address); err == nil && keep() {
			return seat{conn.(*net.TCPConn), address, remaining}, nil
		}
	}
	if deadline, _ := ctx.Deadline(); !errors.As(err, new(refusal)) && (ctx.Err() != nil || time.Until(deadline) <= 0) {
		err = errNoAnswer
	}
	return seat{}, err
}
