package verify

import (
	"encoding/binary"
	"slices"

	"epbench/internal/engine"
	"epbench/internal/workload"
)

// placesOfPicks gives, for each of this rank's picks, the place on its expert's rank
// from which the latest combine must have taken the output.
func (c *Checker) placesOfPicks(routing int) ([]int64, error) {
	if locator, ok := c.buffers.(engine.OutputLocator); ok {
		return c.placesBySorting(c.pool.Routings[routing].Picks, locator), nil
	}
	due, _, err := c.match(routing)
	if err != nil {
		return nil, err
	}
	return c.exchangePlaces(due)
}

// SitOut replaces CheckCombined after the timed steps, on a rank that took none.
func (c *Checker) SitOut() error {
	if _, ok := c.buffers.(engine.OutputLocator); ok {
		return nil
	}
	_, err := c.exchangePlaces(nil)
	return err
}

// placesBySorting computes each pick's place from the order that OutputLocator promises, so it does not trust the
// engine's own placing.
func (c *Checker) placesBySorting(picks []int32, locator engine.OutputLocator) []int64 {
	// The keys are plain integers, because a stable sort of millions of picks is slow enough to pass for a hang.
	var keys []int64
	for pick, expert := range picks {
		if expert != workload.Dropped {
			keys = append(keys, int64(expert)<<32|int64(pick))
		}
	}
	slices.Sort(keys)
	places := make([]int64, len(picks))
	taken := make([]int64, c.work.Ranks())
	for _, key := range keys {
		pick := uint32(key)
		owner := int(c.pool.Owner[picks[pick]])
		places[pick] = locator.FirstOutput(owner) + taken[owner]
		taken[owner]++
	}
	return places
}

// exchangePlaces tells each source where its picks arrived here, and hears the same of
// this rank's picks. Libraries order their rows as they come, so only the receiver knows.
// A pick that did not arrive keeps place -1, whose known output no engine holds.
func (c *Checker) exchangePlaces(due []delivery) ([]int64, error) {
	const entrySize = 4 + 8 // a pick and its place
	parts := make([][]byte, c.work.Ranks())
	for _, d := range due {
		if d.arrival != nil {
			parts[d.source] = binary.LittleEndian.AppendUint32(parts[d.source], uint32(d.token*c.work.TopK+d.slot))
			parts[d.source] = binary.LittleEndian.AppendUint64(parts[d.source], uint64(d.arrival.Place))
		}
	}
	parts, err := c.group.Alltoall(parts)
	if err != nil {
		return nil, err
	}
	places := slices.Repeat([]int64{-1}, c.pool.Tokens()*c.work.TopK)
	for _, part := range parts {
		for entry := range slices.Chunk(part, entrySize) {
			places[binary.LittleEndian.Uint32(entry)] = int64(binary.LittleEndian.Uint64(entry[4:]))
		}
	}
	return places, nil
}
