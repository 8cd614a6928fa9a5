package builtin

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"epbench/internal/device/cpu"
	"epbench/internal/transport"
	"epbench/internal/transport/shm"
	"epbench/internal/verify"
	"epbench/internal/workload"
)

var elasticWork = workload.Workload{Shape: workload.Shape{Tokens: []int{9, 0, 20}, Hidden: 40, TopK: 3, Experts: 7}, Seed: 5, Drop: 0.1}

func TestElasticPlanFindsTheSameRoom(t *testing.T) {
	if _, err := (rig{work: elasticWork, mapped: true}).run(t, func(r *testRank) error {
		alone, err := NewElasticPlan(r, r.x.pool, nil)
		if err == nil && !slices.Equal(alone.mostIn, r.x.mostIn) {
			err = fmt.Errorf("rank %d expects %v, and its peers say %v", r.rank, alone.mostIn, r.x.mostIn)
		}
		return err
	}); err != nil {
		t.Error(err)
	}
}

// An elasticNetwork is no Mapper.
type elasticNetwork struct {
	transport.Transport
	transport.Elastic
}

// beElastic gives a rank a new exchange, with room for each peer to come back once.
func (r *testRank) beElastic(t *testing.T, peers []int) error {
	processor, err := cpu.Open()
	if err != nil {
		return err
	}
	dev := faultyDevice{processor, r}
	fabric, err := transport.Open(r, dev, []transport.Route{{Peers: peers, Open: func(env transport.Env) (transport.Transport, error) {
		carrier, err := shm.Open(env)
		elastic, _ := carrier.(transport.Elastic)
		return elasticNetwork{carrier, elastic}, err
	}}})
	if err != nil {
		return err
	}
	plan, err := NewElasticPlan(r, r.x.pool, peers)
	if err != nil {
		return err
	}
	x, err := New(plan, dev, fabric)
	if err != nil {
		return err
	}
	t.Cleanup(func() { _ = errors.Join(fabric.Close(), x.Free()) })
	r.x = x
	if r.checker, err = verify.New(x, r, x.pool); err != nil {
		return err
	}
	return x.Admit(peers, 0)
}

// lateWrites land in the slabs of the dead as each round ends.
type lateWrites struct{ slabs [][]byte }

func (lateWrites) Starting(*transport.Round) {}

func (w lateWrites) Polled(*transport.Round, bool) {
	for _, slab := range w.slabs {
		copy(slab, bytes.Repeat([]byte{0x3c}, len(slab)))
	}
}

func TestLateWritesOfTheDeadSpoilNothing(t *testing.T) {
	ranks, err := rig{work: elasticWork, mapped: true}.run(t, func(r *testRank) error {
		peers := slices.Delete([]int{0, 1, 2}, r.rank, r.rank+1)
		if err := r.beElastic(t, peers); err != nil {
			return err
		}
		var late lateWrites
		for _, peer := range peers {
			old := r.x.peers[peer].here
			for _, span := range slices.Concat(old.Arrivals[:], old.Returns[:]) {
				late.slabs = append(late.slabs, r.x.fabric.Addr(span).HostBytes(span.Size))
			}
			if err := r.x.Dismiss(peer, true); err != nil {
				return err
			}
		}
		if err := r.x.Admit(peers, 1); err != nil {
			return err
		}
		r.x.fabric.Observer = late
		return inOrder(r.checker.FreshPayload, r.dispatch, func() error { return r.checker.CheckReceived(r.x.routing, true) },
			r.x.Combine, func() error { return r.checker.CheckCombined(r.x.routing, true) })
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range ranks {
		if r.checker.Checked == 0 || r.checker.Wrong != 0 {
			t.Errorf("rank %d: %+v", r.rank, r.checker.Tally)
		}
	}
}
