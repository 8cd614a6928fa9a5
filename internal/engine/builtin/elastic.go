package builtin

import (
	"encoding/binary"
	"fmt"
	"slices"

	"epbench/internal/engine"
	"epbench/internal/transport"
)

// NewElasticPlan is NewPlan for a rank whose peers may not have started: it draws their routings itself to see what
// room they need. Rejoins lists a rank once for each time that it will be admitted after it was lost.
func NewElasticPlan(group transport.Group, pool *engine.Pool, rejoins []int) (*Plan, error) {
	p := planSends(group, pool)
	p.rejoins = rejoins
	p.mostIn = make([]engine.Load, group.Size())
	onlyHere := slices.Repeat([]int{-1}, group.Size())
	onlyHere[group.Rank()] = 0
	for source := range p.mostIn {
		for index := range pool.Routings {
			load := pool.Count(p.work.Route(source, index).Picks, onlyHere)[0]
			p.mostIn[source] = larger(p.mostIn[source], load)
			if err := group.Working(); err != nil {
				return nil, err
			}
		}
	}
	return p, nil
}

// layOutSpares gives each rejoining rank new slabs to write to. Data that a dead process had handed to TCP
// may still arrive long after, in its old slabs. Stores to mapped memory end with the process.
func (x *Exchange) layOutSpares(s *sizes) {
	for _, rank := range x.rejoins {
		if p := &x.peers[rank]; !p.mapped {
			spare := p.here
			for slot := range transport.Slots {
				spare.Arrivals[slot] = s.takeSlab(spare.Arrivals[slot].Window, spare.Arrivals[slot].Size)
				spare.Returns[slot] = s.takeSlab(returnsWindow, spare.Returns[slot].Size)
			}
			p.spares = append(p.spares, spare)
		}
	}
}

// Admit replaces Connect where ranks come and go. All living ranks call it together as each phase begins, each with the
// peers that are new to it.
func (x *Exchange) Admit(peers []int, phase int) (err error) {
	parts := make([][]byte, len(x.peers))
	for _, rank := range peers {
		if parts[rank], err = binary.Append(nil, binary.LittleEndian, x.peers[rank].here); err != nil {
			return err
		}
	}
	if parts, err = x.group.Alltoall(parts); err != nil {
		return err
	}
	for _, rank := range peers {
		if _, err := binary.Decode(parts[rank], binary.LittleEndian, &x.peers[rank].there); err != nil {
			return fmt.Errorf("hear from rank %d: %w", rank, err)
		}
		x.peers[rank].addressesKnown = false
	}
	x.peers[x.rank].there = x.peers[x.rank].here
	x.dispatchRound.Step = 0
	x.combineRound.Step = 0
	if err := x.fabric.Admit(peers, uint64(phase)+1); err != nil {
		return err
	}
	return x.choosePeers()
}

// Dismiss disconnects a peer. If the peer was lost and is to come back, its slabs
// are taken out of use for good.
func (x *Exchange) Dismiss(rank int, lost bool) error {
	if p := &x.peers[rank]; lost && len(p.spares) > 0 {
		p.here = p.spares[0]
		p.spares = p.spares[1:]
	}
	return x.fabric.Dismiss(rank)
}
