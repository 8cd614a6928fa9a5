package ep

import (
	"encoding/binary"
	"slices"

	"epbench/internal/device"
	"epbench/internal/transport"
	"epbench/internal/workload"
)

// A delivery is how a pick reached its expert.
type delivery struct {
	row, place int64   // in the source's Arrivals and Outputs
	weight     float32 // under HT
}

// matchLabels finds each pick's row in a source's slab. A row is a stray if it
// is stale, repeated, or among the rows of an expert that it did not pick.
func (c *Checker) matchLabels(source int, routing workload.Routing) (found map[int]delivery, strays int, err error) {
	found = make(map[int]delivery, c.x.peers[source].in.Picks)
	for row, expert := range c.expertsByPlace(source) {
		pick, fresh, err := c.readLabel(source, int64(row))
		if err != nil {
			return nil, 0, err
		}
		if _, repeated := found[pick]; repeated || !fresh || routing.Picks[pick] != expert {
			strays++
			continue
		}
		found[pick] = delivery{row: int64(row), place: int64(row)}
	}
	return found, strays, nil
}

// matchTable is matchLabels for HT, where a token comes once, and the table
// hands it to its experts. A place that no pick fills is a stray too.
func (c *Checker) matchTable(source int, routing workload.Routing) (found map[int]delivery, strays int, err error) {
	x, topK := c.x, c.x.work.TopK
	p := &x.peers[source]
	weights := make([]float32, p.in.Rows*int64(topK))
	slab := x.fabric.Addr(p.here.Arrivals[x.dispatchRound.Step%transport.Slots])
	if err := c.read(device.AsBytes(weights), slab.Add(x.countsSize(x.rank)+x.weightsAt(p.roomIn.Rows))); err != nil {
		return nil, 0, err
	}
	found = make(map[int]delivery, p.in.Picks)
	unfilled, came := c.expertsByPlace(source), make([]bool, x.work.Tokens[source])
	for row := range p.in.Rows {
		labelled, fresh, err := c.readLabel(source, row)
		if err != nil {
			return nil, 0, err
		}
		token := labelled / topK
		if !fresh || came[token] {
			continue
		}
		came[token] = true
		for k, place := range x.tableFrom(p).places(row, topK) {
			if pick := token*topK + k; place != nowhere && routing.Picks[pick] != workload.Dropped && routing.Picks[pick] == unfilled[place] {
				found[pick], unfilled[place] = delivery{row, int64(place), weights[row*int64(topK)+int64(k)]}, workload.Dropped
			}
		}
	}
	return found, int(p.in.Picks) - len(found), nil
}

// expertsByPlace spells out a source's counts.
func (c *Checker) expertsByPlace(source int) (experts []int32) {
	first := c.x.peers[c.x.rank].firstExpert
	for local, count := range c.x.countsFrom(source) {
		experts = append(experts, slices.Repeat([]int32{int32(first + local)}, int(count))...)
	}
	return experts
}

// readLabel returns the pick that a row says it is, and whether the source can
// have sent that in the latest dispatch.
func (c *Checker) readLabel(source int, row int64) (pick int, fresh bool, err error) {
	var raw [device.LabelSize]byte
	if err := c.read(raw[:], c.arrival(source, row).Add(c.x.layout.LabelAt)); err != nil {
		return 0, false, err
	}
	var label device.Label
	if _, err := binary.Decode(raw[:], binary.LittleEndian, &label); err != nil {
		return 0, false, err
	}
	work := c.x.work
	fresh = int(label.Source) == source && label.Stamp == uint32(c.x.dispatchRound.Step) &&
		int(label.Pick) < work.TopK && int(label.Token) < work.Tokens[source]
	return int(label.Token)*work.TopK + int(label.Pick), fresh, nil
}
