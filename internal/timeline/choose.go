// Package timeline is the file of --timeline: every rank's halves and waits as a Chrome
// trace, which Perfetto opens. Its size is bounded, and what it keeps is the slowest steps.
package timeline

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"epbench/internal/lists"
	"epbench/internal/transport"
)

const (
	// MostSteps bounds a file. A step counts once for each rank.
	MostSteps = 40_000
	// MostBytes is about the size of a file that holds MostSteps.
	MostBytes = 20_000_000
)

// withNeighbors is a slow step with the one before and the one after. Its cause may lie in
// the one before, and a rank that froze while it waited holds its peers up in the next.
const withNeighbors = 3

// A candidate is one of a rank's slowest steps.
type candidate struct {
	Step int32
	Time time.Duration
}

// Choose returns the numbers of the steps to keep, given this rank's times and the room for all ranks'
// steps together. The slowest and their neighbors get half of the room, and the first steps the rest.
// All ranks call it together, and get the same answer.
func Choose(group transport.Group, times []time.Duration, room int) ([]int, error) {
	keep := max(withNeighbors, room/group.Size())
	if len(times) <= keep {
		return lists.Below(len(times)), nil
	}
	own := make([]candidate, len(times))
	for step, t := range times {
		own[step] = candidate{int32(step), t}
	}
	slow := max(1, keep/2/withNeighbors)
	// A step that is among the job's slowest is among the slowest of some rank.
	encoded, err := binary.Append(nil, binary.LittleEndian, slowestFirst(own)[:slow])
	if err != nil {
		return nil, err
	}
	parts, err := group.Allgather(encoded)
	if err != nil {
		return nil, err
	}
	all := make([]candidate, slow*len(parts))
	if _, err := binary.Decode(slices.Concat(parts...), binary.LittleEndian, all); err != nil {
		return nil, err
	}
	return chooseAmong(all, slow, keep, len(times)), nil
}

func slowestFirst(candidates []candidate) []candidate {
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Step, b.Step)) })
	return candidates
}

func chooseAmong(candidates []candidate, slow, keep, steps int) []int {
	slowest, kept := map[int]bool{}, map[int]bool{}
	for _, c := range slowestFirst(candidates) {
		if len(slowest) == slow {
			break
		}
		middle := int(c.Step)
		slowest[middle] = true
		for step := max(0, middle-1); step < min(steps, middle+2); step++ {
			kept[step] = true
		}
	}
	for step := 0; len(kept) < keep; step++ {
		kept[step] = true
	}
	return slices.Sorted(maps.Keys(kept))
}
