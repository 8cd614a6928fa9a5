package diagnosis

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// A madeUpRun has the slowest rank's steps, and each rank's pauses.
type madeUpRun struct {
	median  time.Duration
	steps   []time.Duration
	pauses  [][]time.Duration
	crowded bool
}

func (r *madeUpRun) sharingCPUs() *madeUpRun {
	r.crowded = true
	return r
}

func newRun(ranks, steps int, median time.Duration) *madeUpRun {
	r := &madeUpRun{median: median, steps: slices.Repeat([]time.Duration{median}, steps)}
	for range ranks {
		r.pauses = append(r.pauses, slices.Repeat([]time.Duration{median * 9 / 10}, steps))
	}
	return r
}

// stall lengthens every so-manyth step, in which these ranks pause.
func (r *madeUpRun) stall(by time.Duration, first, every int, ranks ...int) *madeUpRun {
	for step := first; step < len(r.steps); step += every {
		r.steps[step] += by
		for _, rank := range ranks {
			r.pauses[rank][step] = by
		}
	}
	return r
}

// jitter makes one step in twenty up to 100 times as long.
func (r *madeUpRun) jitter() *madeUpRun {
	random := rand.New(rand.NewPCG(1, 1))
	for step := 7; step < len(r.steps); step += 20 {
		r.stall(time.Duration(random.IntN(100))*r.median, step, len(r.steps), 0)
	}
	return r
}

func (r *madeUpRun) verdict() string {
	var totals []*PauseTotals
	for _, pauses := range r.pauses {
		totals = append(totals, TotalPauses(pauses, r.median))
	}
	u := FindStalls(r.steps, r.median, totals, r.crowded)
	switch {
	case u == nil:
		return "stable"
	case u.Rank == nil:
		return fmt.Sprintf("%d steps, %.2f, nobody", u.Steps, u.Share)
	case u.OnlyLongest > 0:
		return fmt.Sprintf("%d steps, %.2f, rank %d for %d", u.Steps, u.Share, *u.Rank, u.OnlyLongest)
	}
	return fmt.Sprintf("%d steps, %.2f, rank %d of %v", u.Steps, u.Share, *u.Rank, u.Ranks)
}

func TestStalls(t *testing.T) {
	const us, ms = time.Microsecond, time.Millisecond
	for _, c := range []struct {
		name string
		run  *madeUpRun
		want string
	}{
		{"jitter of short steps", newRun(4, 10_000, 5*us).jitter(), "stable"},
		{"a time slice lost from a very short run", newRun(2, 100, 5*us).stall(4*ms, 10, 50, 0), "stable"},
		{"a few time slices lost from a long run", newRun(2, 10_000, ms).stall(12*ms, 10, 2000, 0), "stable"},
		{"long steps that vary", newRun(2, 100, 200*ms).stall(200*ms, 0, 5, 0), "stable"},
		{"one step in 200", newRun(8, 1000, ms).stall(50*ms, 199, 200, 5), "5 steps, 0.20, rank 5 of []"},
		{"two ranks in the job", newRun(2, 1000, ms).stall(50*ms, 199, 200, 1), "5 steps, 0.20, rank 1 of []"},
		{"one freeze in a long run", newRun(2, 10_000, 10*ms).stall(300*ms, 5, 10_000, 1), "1 steps, 0.00, rank 1 of []"},
		{"many short stalls", newRun(4, 2000, 10*us).stall(2*ms, 199, 200, 3), "10 steps, 0.50, rank 3 of []"},
		{"the same, where ranks share CPUs", newRun(4, 2000, 10*us).stall(2*ms, 199, 200, 3).sharingCPUs(), "stable"},
		{"longer ones there", newRun(8, 1000, ms).stall(50*ms, 199, 200, 5).sharingCPUs(), "5 steps, 0.20, rank 5 of []"},
		{"short stalls beside long ones", newRun(4, 1000, 10*us).stall(5*ms, 3, 10, 0).stall(300*ms, 199, 200, 2), "5 steps, 0.75, rank 2 of []"},
		{"time slices that two ranks lose by chance", newRun(2, 900, 5*us).stall(4*ms, 0, 150, 0).stall(4*ms, 1, 450, 1), "8 steps, 0.88, nobody"},
		{"frozen while waiting", newRun(4, 1000, ms).stall(300*ms, 10, 500, 2).stall(300*ms, 11, 500), "4 steps, 0.55, rank 2 of []"},
		{"a freeze on a busy machine", newRun(2, 4000, 5*us).stall(4*ms, 0, 4, 0, 1).stall(300*ms, 1, 2000, 1), "1002 steps, 1.00, rank 1 for 2"},
		{"two culprits", newRun(4, 1000, ms).stall(200*ms, 10, 500, 1).stall(300*ms, 20, 500, 3), "4 steps, 0.50, rank 3 of [1 3]"},
		{"one of two nodes frozen", newRun(4, 1000, ms).stall(500*ms, 10, 500, 2, 3), "2 steps, 0.50, rank 2 of [2 3]"},
		{"the whole job frozen", newRun(4, 1000, ms).stall(500*ms, 10, 500, 0, 1, 2, 3), "2 steps, 0.50, nobody"},
		{"a link that stalls", newRun(4, 1000, ms).stall(500*ms, 10, 500), "2 steps, 0.50, nobody"},
		{"a link, and a rank's small part", newRun(4, 1000, ms).stall(time.Second, 10, 500).stall(150*ms, 0, 1000, 1), "3 steps, 0.68, nobody"},
		{"an engine with no evidence", newRun(0, 1000, ms).stall(500*ms, 10, 500), "2 steps, 0.50, nobody"},
		{"2048 ranks", newRun(2048, 400, ms).stall(200*ms, 199, 200, 1777), "2 steps, 0.50, rank 1777 of []"},
	} {
		if got := c.run.verdict(); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
