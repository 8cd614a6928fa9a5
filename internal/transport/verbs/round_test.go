package verbs

import (
	"errors"
	"testing"

	"pgregory.net/rapid"

	"epbench/internal/testenv"
	"epbench/internal/transport"
	"epbench/internal/verbs"
)

func TestStripesTileASendEvenly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size, unit := rapid.Int64Range(0, 1<<40).Draw(t, "size"), rapid.Int64Range(1, 1<<20).Draw(t, "unit")
		paths := rapid.IntRange(1, 8).Draw(t, "paths")
		var end int64
		for i := range paths {
			offset, length := stripe(size, unit, i, paths)
			if offset != end || length < 0 || length > 0 && offset%unit != 0 || length > size/int64(paths)+2*unit {
				t.Fatalf("stripe %d is %d bytes at %d", i, length, offset)
			}
			end += length
		}
		if end != size {
			t.Fatalf("the stripes end at %d", end)
		}
	})
}

func TestAPeerHasArrivedOnlyWithEveryPathsSignal(t *testing.T) {
	var first, second [transport.Channels]uint64
	w := &writer{Options: Options{Ring: true}, links: [][]link{nil, {{signals: &first}, {signals: &second}}}}
	round := &transport.Round{Lane: transport.DispatchLane, Step: 3, Receives: []transport.Receive{{Peer: 1}}}
	for _, c := range []struct {
		first, second uint64
		arrived       bool
	}{{3, 1, false}, {1, 3, false}, {3, 3, true}} {
		first[round.Channel()], second[round.Channel()] = c.first, c.second
		if done, err := w.Poll(round); err != nil || done != c.arrived || round.Receives[0].Arrived != c.arrived {
			t.Errorf("%+v: got %v, %v", c, done, err)
		}
	}
}

// Under adaptive routing the stamp can be in memory while the data is still on its way.
func TestOnASwitchAStampAloneIsNoArrival(t *testing.T) {
	port, err := verbs.Open("/sys", testenv.RDMADevice(t), verbs.GIDChoice{})
	must(t, err)
	queue, err := port.NewQueue(depth, 0)
	must(t, err)
	var signals [transport.Channels]uint64
	w := &writer{links: [][]link{nil, {{signals: &signals, queue: queue}}}}
	round := &transport.Round{Lane: transport.DispatchLane, Step: 3, Receives: []transport.Receive{{Peer: 1}}}
	signals[round.Channel()] = round.Stamp()
	if done, err := w.Poll(round); done || err != nil {
		t.Errorf("got %v, %v", done, err)
	}
	must(t, errors.Join(queue.Close(), port.Close()))
}
