package ep

import (
	"epbench/internal/device"
	"epbench/internal/transport"
	"epbench/internal/workload"
)

// Combine brings the experts' outputs for the latest dispatch back to their
// tokens and sums them. Mapped peers only signal that theirs are ready.
func (x *Exchange) Combine() error {
	round := &x.combineRound
	round.Step++
	slot, wide := round.Step%transport.Slots, x.layout.WideStride

	for i := range round.Sends {
		if p := &x.peers[round.Sends[i].Peer]; !p.mapped {
			round.Sends[i].From = p.here.Outputs.Part(shift(round.Step)*wide, p.rowsIn*wide)
			round.Sends[i].To = p.there.Returns[slot].Part(0, p.rowsIn*wide)
		}
		if p := &x.peers[round.Receives[i].Peer]; !p.mapped {
			round.Receives[i].Into = p.here.Returns[slot].Part(0, p.rowsOut*wide)
		}
	}
	if err := x.fabric.Exchange(round); err != nil {
		return err
	}

	x.findOutputs()
	x.reduce.Weights = x.weightsOf(x.routing)
	if err := x.device.Flush(); err != nil {
		return err
	}
	if err := x.device.Reduce(&x.reduce); err != nil {
		return err
	}
	return x.device.Sync()
}

// findOutputs points each pick at its expert's output.
func (x *Exchange) findOutputs() {
	step := x.combineRound.Step
	slot, mappedShift := step%transport.Slots, shift(step)
	for pick, expert := range x.pool[x.routing].Picks {
		var addr device.Ptr
		if expert != workload.Dropped {
			p, row := &x.peers[x.owner[expert]], int64(x.placed[pick])
			if p.mapped {
				row += mappedShift
			}
			addr = p.source[slot].Add(row * x.layout.WideStride)
		}
		x.rows[pick] = addr
	}
}

// shift is the row of an Outputs slab at which a combine starts reading.
func shift(step uint64) int64 { return int64(step % shifts) }
