package builtin

import "epbench/internal/transport"

// launchBytes is about what a kernel writes in the time that it takes to launch
// one. Unused rows up to that size are summed to zeros, and longer gaps skipped.
const launchBytes = 64 << 10

// sumPicks is the experts' half of a combine under HT: one partial sum for each
// row that came.
func (x *Exchange) sumPicks() error {
	topK := int64(x.work.TopK)
	var first, end int64 // of the partial sums that await a launch
	for rank := range x.peers {
		p := &x.peers[rank]
		if p.in.Rows == 0 || x.fabric.Masked(rank) {
			continue
		}
		if (p.firstPartial-end)*x.layout.WideStride > launchBytes {
			if err := x.launchSums(first, end); err != nil {
				return err
			}
			first = p.firstPartial
			end = p.firstPartial
		}
		clear(x.terms[end*topK : p.firstPartial*topK])
		x.findTerms(p)
		end = p.firstPartial + p.in.Rows
	}
	if err := x.launchSums(first, end); err != nil {
		return err
	}
	return x.device.Sync()
}

// findTerms points each pick of a source's table at its expert's output.
func (x *Exchange) findTerms(p *peer) {
	topK, wide := int64(x.work.TopK), x.layout.WideStride
	outputs := x.fabric.Addr(p.here.Outputs).Add(shift(x.combineRound.Step) * wide)
	terms := x.terms[p.firstPartial*topK:]
	for i, place := range x.tableFrom(p)[1:][:p.in.Rows*topK] {
		terms[i] = 0
		if place != nowhere {
			terms[i] = outputs.Add(int64(place) * wide)
		}
	}
}

func (x *Exchange) launchSums(first, end int64) error {
	if first == end {
		return nil
	}
	topK, slot := int64(x.work.TopK), x.combineRound.Step%transport.Slots
	x.partial.Rows = x.terms[first*topK : end*topK]
	x.partial.Weights = x.weightsIn.Addr().Add(x.entriesSize(first))
	x.partial.Out = x.fabric.Addr(x.peers[0].here.Replies[slot]).Add(first * x.layout.WideStride)
	return x.device.Reduce(&x.partial)
}

// findPartials points each token at its partial sums, in the order of their ranks.
func (x *Exchange) findPartials() {
	for i, d := range x.destinations {
		x.rows[i] = 0
		if d != noDestination {
			x.rows[i] = x.reply(&x.peers[d.rank()], 0, d.row())
		}
	}
}
