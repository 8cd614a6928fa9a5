package diagnosis

import (
	"cmp"
	"slices"
	"time"

	"epbench/internal/lists"
	"epbench/internal/quantile"
	"epbench/report"
)

// A stallClass is a length of stall. Any machine loses a millisecond now and then, so the
// shorter a class, the more of the run its stalls must take before they count.
type stallClass struct {
	// A step is of the class if it exceeds the median by excess, and is at least factor times as long.
	excess time.Duration
	factor time.Duration
	// leastShare is of the time of all steps.
	leastShare float64
	// timesPeers is how many times as long as its median peer a rank must have paused to be named.
	timesPeers time.Duration
}

// stallClasses go from the longest to the shortest.
var stallClasses = [...]stallClass{
	{100 * time.Millisecond, 3, 0, 2},
	{10 * time.Millisecond, 5, 0.02, 2},
	{time.Millisecond, 10, 0.2, 4},
}

// leastStalledTime keeps a few short stalls from marking a run that was itself very short.
const leastStalledTime = 15 * time.Millisecond

// byClass has a time for each of the stallClasses.
type byClass = [len(stallClasses)]time.Duration

// leastExcesses gives, for each class, the least excess over the median of a step in that class or a longer one.
func leastExcesses(median time.Duration) (least byClass) {
	for i, class := range stallClasses {
		least[i] = max(class.excess, (class.factor-1)*median)
		if i > 0 {
			least[i] = min(least[i], least[i-1])
		}
	}
	return least
}

// PauseTotals are one rank's evidence, which has one size however long the run: for each class
// of stall, the sum of the rank's pauses that were long enough to cause one.
type PauseTotals byClass

// TotalPauses adds up the pauses that an engine.Recorder kept, given the rank's own median step.
func TotalPauses(pauses []time.Duration, median time.Duration) *PauseTotals {
	var totals PauseTotals
	for class, excess := range leastExcesses(median) {
		// A pause is a little shorter than the stall that it causes, if peers take a while to resume.
		least := excess * 3 / 4
		for _, pause := range pauses {
			if pause >= least {
				totals[class] += pause
			}
		}
	}
	return &totals
}

// FindStalls judges the times of steps, each its slowest rank's. It returns nil if too few stalled.
// The pauses are by rank, and nil for a rank that has no evidence. Crowded says that some ranks share a CPU.
func FindStalls(steps []time.Duration, median time.Duration, pauses []*PauseTotals, crowded bool) *report.Unstable {
	least := leastExcesses(median)
	// Ranks that share a CPU wait out each other's time slices, which are as long as the shortest stalls.
	if last := len(least) - 1; crowded {
		least[last] = least[last-1]
	}
	var whole time.Duration
	var timeIn byClass
	var stepsIn [len(stallClasses)]int
	for _, step := range steps {
		whole += step
		if class := slices.IndexFunc(least[:], func(excess time.Duration) bool { return step-median >= excess }); class >= 0 {
			timeIn[class] += step
			stepsIn[class]++
		}
	}
	// A class counts only if it outweighs the longer ones, so that jitter does not swell the count of long stalls.
	shortest := -1
	var sum, stalledTime time.Duration
	for class, spent := range timeIn {
		sum += spent
		if sum >= leastStalledTime && spent > stalledTime && float64(spent) > stallClasses[class].leastShare*float64(whole) {
			shortest = class
			stalledTime = sum
		}
	}
	if shortest < 0 {
		return nil
	}
	u := &report.Unstable{Share: float64(stalledTime) / float64(whole)}
	for _, count := range stepsIn[:shortest+1] {
		u.Steps += count
	}
	culprits := pausedRanks(pauses, shortest, stalledTime)
	// A mass of short stalls with no one cause must not hide a rank that froze.
	if len(culprits) == 0 && stepsIn[0] > 0 {
		culprits = pausedRanks(pauses, 0, timeIn[0])
		if len(culprits) > 0 {
			u.OnlyLongest = stepsIn[0]
		}
	}
	if len(culprits) > 0 {
		u.Rank = new(culprits[0])
	}
	if len(culprits) > 1 {
		u.Ranks = slices.Sorted(slices.Values(culprits))
	}
	return u
}

// pausedRanks lists the ranks that paused far more than their peers, and for long enough to explain a good
// part of the stalled time. The worst is first. If all ranks paused, or none did, the list is empty.
func pausedRanks(pauses []*PauseTotals, class int, stalledTime time.Duration) []int {
	// A rank that freezes while it waits spoils two steps, its own and its peers' next. So each of
	// two such ranks explains only a quarter of the stalled time.
	const partsOfStalledTime = 5
	ranks := slices.DeleteFunc(lists.Below(len(pauses)), func(rank int) bool { return pauses[rank] == nil })
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(pauses[b][class], pauses[a][class]) })
	var peers []time.Duration
	for _, rank := range ranks[min(1, len(ranks)):] {
		peers = append(peers, pauses[rank][class])
	}
	usual := quantile.Median(peers)
	return slices.DeleteFunc(ranks, func(rank int) bool {
		own := pauses[rank][class]
		return own < stallClasses[class].timesPeers*usual || own-usual < stalledTime/partsOfStalledTime
	})
}
