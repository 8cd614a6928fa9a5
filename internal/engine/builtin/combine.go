package builtin

import (
	"epbench/internal/device"
	"epbench/internal/transport"
)

// Combine brings the experts' outputs for the latest dispatch back to their
// tokens and sums them. Mapped peers only signal that theirs are ready.
func (x *Exchange) Combine() error {
	x.combineRound.Step++
	if x.isHT() {
		if err := x.sumPicks(); err != nil {
			return err
		}
	}
	if err := x.sendReplies(); err != nil {
		return err
	}
	if x.isHT() {
		x.findPartials()
	} else {
		x.findOutputs()
	}
	x.reduce.Copies = nil
	if x.headsDue {
		x.reduce.Copies = x.headCopies()
	}
	if err := x.device.Reduce(&x.reduce); err != nil {
		return err
	}
	if err := x.device.Sync(); err != nil || !x.headsDue {
		return err
	}
	return x.noteHeads()
}

// sendReplies is a combine's round. It sends the unmapped peers a reply to each of their rows.
func (x *Exchange) sendReplies() error {
	round := &x.combineRound
	slot, wide := round.Step%transport.Slots, x.layout.WideStride
	for i := range round.Sends {
		if p := &x.peers[round.Sends[i].Peer]; !p.mapped {
			round.Sends[i].From = p.here.Replies[slot].Part(x.firstReply()*wide, p.in.Rows*wide)
			round.Sends[i].To = p.there.Returns[slot].Part(0, p.in.Rows*wide)
		}
		if p := &x.peers[round.Receives[i].Peer]; !p.mapped {
			round.Receives[i].Into = p.here.Returns[slot].Part(0, p.out.Rows*wide)
		}
	}
	if err := x.exchange(round); err != nil {
		return err
	}
	x.settleCombine()
	return nil
}

// findOutputs points each pick at its expert's output.
func (x *Exchange) findOutputs() {
	first := x.firstReply()
	for pick, expert := range x.pool.Routings[x.routing].Picks {
		x.rows[pick] = 0
		if place := x.placed[pick]; place != nowhere {
			x.rows[pick] = x.reply(&x.peers[x.pool.Owner[expert]], first, place)
		}
	}
	x.reduce.Weights = x.weightsOf(x.routing)
}

// reply is where the latest combine reads a row of a peer's, or 0 if it reads none.
func (x *Exchange) reply(p *peer, first int64, row int32) device.Ptr {
	if !p.inCombine {
		return 0
	}
	if !p.mapped {
		first = 0
	}
	return p.source[x.combineRound.Step%transport.Slots].Add((first + int64(row)) * x.layout.WideStride)
}

// firstReply is the row of its Replies at which the latest combine starts.
func (x *Exchange) firstReply() int64 {
	if x.isHT() {
		return 0
	}
	return shift(x.combineRound.Step)
}

// shift is the row of an Outputs slab at which a combine starts reading.
func shift(step uint64) int64 { return int64(step % shifts) }
