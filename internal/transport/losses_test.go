package transport_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"epbench/internal/device/cpu"
	"epbench/internal/transport"
)

// A lossy is rank 0 of three, with its transport and its detector. Every signal
// arrives, but each write to rank 2 fails.
type lossy struct {
	transport.Transport
	transport.Group
	waits, lostAt int // rank 2 is lost at that wait, or never
	dropped       []int
}

func (*lossy) Rank() int           { return 0 }
func (*lossy) Size() int           { return 3 }
func (*lossy) Working() error      { return nil }
func (l *lossy) Waiting(int) error { l.waits++; return nil }

func (*lossy) Register(transport.Registration) (func() error, error) {
	return func() error { return nil }, nil
}
func (*lossy) Admit([]int) error     { return nil }
func (l *lossy) Drop(peer int) error { l.dropped = append(l.dropped, peer); return nil }
func (*lossy) Close() error          { return nil }

func (*lossy) Start(round *transport.Round) error {
	for _, send := range round.Sends {
		if send.Peer == 2 {
			return &transport.PeerError{Peer: 2, Err: errRefused}
		}
	}
	return nil
}

func (*lossy) Poll(*transport.Round) (bool, error) { return true, nil }

func (l *lossy) NextLost() (int, bool) {
	if l.waits != l.lostAt {
		return 0, false
	}
	l.lostAt = -1
	return 2, true
}

func TestFailedWriteAwaitsTheLookoutsWord(t *testing.T) {
	for name, test := range map[string]struct {
		lostAt      int
		gracePeriod time.Duration // 0 for no detector
		want        string
	}{
		"an ordinary fabric":   {5, 0, "failed true, waited false, masked false, dropped []"},
		"a peer that is alive": {-1, 50 * time.Millisecond, "failed true, waited true, masked false, dropped []"},
		"a peer that is lost":  {5, time.Minute, "failed false, waited true, masked true, dropped [2]"},
	} {
		processor, err := cpu.Open()
		if err != nil {
			t.Fatal(err)
		}
		l := &lossy{lostAt: test.lostAt}
		open := func(transport.Env) (transport.Transport, error) { return l, nil }
		fabric, err := transport.Open(l, processor, []transport.Route{{Open: open, Peers: []int{1, 2}}})
		if err != nil {
			t.Fatal(err)
		}
		if test.gracePeriod > 0 {
			fabric.Survive(l, test.gracePeriod)
		}
		start := time.Now()
		err = fabric.Admit([]int{1, 2}, 1)
		waited := l.waits > 5 || test.gracePeriod > 0 && time.Since(start) >= test.gracePeriod
		got := fmt.Sprintf("failed %v, waited %v, masked %v, dropped %v", errors.Is(err, errRefused), waited, fabric.Masked(2), l.dropped)
		if err := fabric.Close(); got != test.want || err != nil {
			t.Errorf("%s: %s (%v), want %s", name, got, err, test.want)
		}
	}
}
