package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// ModeElastic measures while ranks join, leave and die.
const ModeElastic = "elastic"

// The limits on a plan.
const (
	MaxPhases   = 10_000
	MaxPlanSize = 4 << 20
)

// A Phase lists the ranks that see it through, and those killed in it. Both are sorted.
type Phase struct{ Active, Killed []int }

// Ranks are those that begin the phase.
func (p Phase) Ranks() []int { return slices.Sorted(slices.Values(slices.Concat(p.Active, p.Killed))) }

// Phases are an elastic plan.
type Phases []Phase

// active is empty before the first phase and after the last.
func (p Phases) active(phase int) []int {
	if phase < 0 || phase >= len(p) {
		return nil
	}
	return p[phase].Active
}

// Joining lists the ranks that start as new processes in a phase.
func (p Phases) Joining(phase int) []int { return without(p.active(phase), p.active(phase-1)) }

// Leaving lists the ranks that end in good order just before a phase. Before
// the one after the last, that is all of them.
func (p Phases) Leaving(phase int) []int {
	if phase == len(p) {
		return p.active(phase - 1)
	}
	return without(p.active(phase-1), p[phase].Ranks())
}

// Rejoins lists the ranks that return from a kill while a process that joins
// in this phase lives, each as often as it does so.
func (p Phases) Rejoins(rank, phase int) (ranks []int) {
	dead := map[int]bool{}
	for ; holds(p.active(phase), rank); phase++ {
		for _, joiner := range p.Joining(phase) {
			if dead[joiner] {
				ranks, dead[joiner] = append(ranks, joiner), false
			}
		}
		for _, victim := range p[phase].Killed {
			dead[victim] = true
		}
	}
	return ranks
}

func holds(sorted []int, rank int) bool {
	_, found := slices.BinarySearch(sorted, rank)
	return found
}

func without(ranks, sorted []int) []int {
	return slices.DeleteFunc(append([]int{}, ranks...), func(rank int) bool { return holds(sorted, rank) })
}

// Fit says why a job of so many ranks cannot follow the plan.
func (p Phases) Fit(ranks int) error {
	for i, phase := range p {
		if last := slices.Max(phase.Ranks()); last >= ranks {
			return inPhase(i, fmt.Errorf("rank %d needs a job of %d ranks, and this one has %d; raise --num-processes, or launch more tasks", last, last+1, ranks))
		}
	}
	return nil
}

func inPhase(phase int, err error) error {
	return fmt.Errorf("phase %d (counting from 0): %w", phase, err)
}

// String spells the plan as --plan takes it.
func (p Phases) String() string {
	if p == nil {
		return ""
	}
	lists := make([]string, len(p))
	for i, phase := range p {
		var entries []string
		for _, rank := range phase.Ranks() {
			entry := strconv.Itoa(rank)
			if holds(phase.Killed, rank) {
				entry = "-" + entry
			}
			entries = append(entries, entry)
		}
		lists[i] = "[" + strings.Join(entries, ",") + "]"
	}
	return "[" + strings.Join(lists, ",") + "]"
}
