package ep

import (
	"encoding/binary"
	"fmt"
	"slices"

	"epbench/internal/device"
	"epbench/internal/transport"
	"epbench/internal/workload"
)

// NewElasticPlan is NewPlan for a rank whose peers may not have started: it
// draws their routings itself to see what room they need. A rank is listed in
// comebacks for each time that it will be admitted after it was lost.
func NewElasticPlan(group transport.Group, work workload.Workload, dtype device.DType, comebacks []int) (*Plan, error) {
	p, err := drawPlan(group, work, dtype)
	if err != nil {
		return nil, err
	}
	p.comebacks, p.mostIn = comebacks, make([]load, group.Size())
	onlyHere := slices.Repeat([]int{-1}, group.Size())
	onlyHere[group.Rank()] = 0
	for source := range p.mostIn {
		for index := range work.PoolSize() {
			l, most := p.count(work.Route(source, index).Picks, onlyHere)[0], &p.mostIn[source]
			most.Picks, most.Rows = max(most.Picks, l.Picks), max(most.Rows, l.Rows)
			if err := group.Working(); err != nil {
				return nil, err
			}
		}
	}
	return p, nil
}

// layOutSpares gives each comeback slabs of its own to write to. What a process
// had handed to TCP outlives it, and may land long after, wherever it was aimed.
// Stores to mapped memory end with the process.
func (x *Exchange) layOutSpares(s *sizes) {
	for _, rank := range x.comebacks {
		if p := &x.peers[rank]; !p.mapped {
			spare := p.here
			for slot := range transport.Slots {
				spare.Arrivals[slot] = s.take(arrivalsWindow, spare.Arrivals[slot].Size)
				spare.Returns[slot] = s.take(returnsWindow, spare.Returns[slot].Size)
			}
			p.spares = append(p.spares, spare)
		}
	}
}

// Admit takes the place of Connect where ranks come and go. All living ranks
// call it together as each phase begins, each with the peers that are new to it.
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
		x.peers[rank].aimed = false
	}
	x.peers[x.rank].there = x.peers[x.rank].here
	x.dispatchRound.Step, x.combineRound.Step = 0, 0
	if err := x.fabric.Admit(peers, uint64(phase)+1); err != nil {
		return err
	}
	return x.admit()
}

// Bury dismisses a peer that was lost, and takes its slabs out of use for good
// if it is to come back.
func (x *Exchange) Bury(rank int) error {
	if p := &x.peers[rank]; len(p.spares) > 0 {
		p.here, p.spares = p.spares[0], p.spares[1:]
	}
	return x.fabric.Dismiss(rank)
}

// BeginPhase brings the payloads of old and new ranks into step, and clears the tally.
func (c *Checker) BeginPhase(phase int) { c.generation, c.Tally = phase<<32, Tally{} }
