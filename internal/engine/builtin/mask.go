package builtin

import (
	"slices"

	"epbench/internal/engine"
)

// Dispatch and combine follow the fabric's masks, and look at them again after
// each round, in which a peer may have been lost. A masked rank is sent nothing
// and adds nothing, and its memory is not touched. Combine also leaves out a
// rank that missed the dispatch, even if its mask has been cleared since.

// Mask leaves these ranks out of the steps that follow, and takes all others
// in. A rank that is itself among them masks everyone, so that its steps move
// nothing and yet keep count with the others'. After a mask is cleared, the
// ranks pass a barrier before they step.
func (x *Exchange) Mask(ranks []int) error {
	sitsOut := slices.Contains(ranks, x.rank)
	for rank := range x.peers {
		x.fabric.SetMask(rank, sitsOut || slices.Contains(ranks, rank))
	}
	return nil
}

// Masked lists the ranks that the next step will leave out.
func (x *Exchange) Masked() (ranks []int, _ error) {
	for rank := range x.peers {
		if x.fabric.Masked(rank) {
			ranks = append(ranks, rank)
		}
	}
	return ranks, nil
}

// choosePeers settles who is sent rows. A peer that was masked while the others
// connected is mapped only now.
func (x *Exchange) choosePeers() error {
	for rank := range x.peers {
		p := &x.peers[rank]
		p.inDispatch = !x.fabric.Masked(rank)
		if p.inDispatch && !p.addressesKnown {
			if err := x.findAddresses(rank); err != nil {
				return err
			}
		}
	}
	return nil
}

// forgetMasked forgets what the latest dispatch sent to the peers that its round masked.
func (x *Exchange) forgetMasked() {
	for rank := range x.peers {
		if p := &x.peers[rank]; x.fabric.Masked(rank) {
			p.inDispatch = false
			p.out = engine.Load{}
			p.in = engine.Load{}
		}
	}
}

// settleCombine notes whose experts count in a combine.
func (x *Exchange) settleCombine() {
	for rank := range x.peers {
		p := &x.peers[rank]
		p.inCombine = p.inDispatch && !x.fabric.Masked(rank)
	}
}
