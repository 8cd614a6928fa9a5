package builtin

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"epbench/internal/engine"
	"epbench/internal/workload"
)

// inEachWay runs three ranks, each of whose 4 tokens picks all 6 experts.
func inEachWay(t *testing.T, test func(*testing.T, rig)) {
	work := workload.Workload{Seed: 2, Shape: workload.Shape{Tokens: []int{4, 4, 4}, Hidden: 40, TopK: 6, Experts: 6}}
	for _, protocol := range []engine.Protocol{engine.LL, engine.HT} {
		for _, mapped := range []bool{false, true} {
			t.Run(fmt.Sprint(protocol, ", mapped ", mapped), func(t *testing.T) { test(t, rig{work: work, mapped: mapped, protocol: protocol}) })
		}
	}
}

// wantHeard checks the latest step against the ranks that should have had a part
// in each half, since the checker takes the exchange's word for those.
func (r *testRank) wantHeard(inDispatch, inCombine int64) error {
	terms := 4 * inCombine
	if !r.x.isHT() {
		terms *= 2
	}
	var summed int64
	for _, row := range r.x.rows {
		if row != 0 {
			summed++
		}
	}
	if got, err := r.x.RowsReceived(); err != nil || got != 8*inDispatch || summed != terms {
		return fmt.Errorf("rank %d received %d rows and summed %d, want %d and %d", r.rank, got, summed, 8*inDispatch, terms)
	}
	return nil
}

func (r *testRank) meet() error {
	_, err := r.Allgather(nil)
	return err
}

func TestMasksAreSetAndClearedBetweenSteps(t *testing.T) {
	inEachWay(t, func(t *testing.T, g rig) {
		ranks, err := g.run(t, func(r *testRank) error {
			for _, masked := range [][]int{nil, {1}, {0, 2}, {0}, nil} {
				_ = r.x.Mask(masked)
				want, heard := masked, int64(3-len(masked))
				if slices.Contains(masked, r.rank) {
					want, heard = []int{0, 1, 2}, 0
				}
				if got, _ := r.x.Masked(); !slices.Equal(got, want) {
					return fmt.Errorf("rank %d masks %v, want %v", r.rank, got, want)
				}
				if err := inOrder(func() error { return checkedStep(r, r.meet) }, func() error { return r.wantHeard(heard, heard) }, r.meet); err != nil {
					return err
				}
			}
			return nil
		})
		wantSound(t, ranks, err)
	})
}

// A loss is a detector that gives up rank 1 once it has gone.
type loss struct {
	gone *atomic.Bool
	told bool
}

func (l *loss) NextLost() (peer int, ok bool) {
	ok = !l.told && l.gone.Load()
	l.told = l.told || ok
	return 1, ok
}

func TestAPeerLostDuringARoundAddsNothing(t *testing.T) {
	for half, inDispatch := range map[string]int64{"dispatch": 2, "combine": 3} {
		t.Run(half, func(t *testing.T) {
			inEachWay(t, func(t *testing.T, g rig) {
				var gone atomic.Bool
				ranks, err := g.run(t, func(r *testRank) error {
					x, c := r.x, r.checker
					x.fabric.Survive(&loss{gone: &gone}, time.Minute)
					steps := []func() error{r.x.Poison, c.FreshPayload, r.meet, r.dispatch, func() error { return c.CheckReceived(r.x.routing, true) }, r.meet,
						x.Combine, func() error { return c.CheckCombined(r.x.routing, true) }, func() error { return r.wantHeard(inDispatch, 2) }}
					switch {
					case r.rank == 1 && half == "dispatch":
						steps = append(steps[:3], func() error { gone.Store(true); return nil }, r.meet)
					case r.rank == 1:
						steps = append(steps[:6], func() error { gone.Store(true); return nil })
					case half == "dispatch": // any use of its memory would now crash
						steps = slices.Insert(steps, 4, func() error { return x.fabric.Dismiss(1) })
					}
					return inOrder(steps...)
				})
				wantSound(t, ranks, err)
			})
		})
	}
}

func TestARankThatMissedTheDispatchIsNotCombined(t *testing.T) {
	inEachWay(t, func(t *testing.T, g rig) {
		ranks, err := g.run(t, func(r *testRank) error {
			x, c := r.x, r.checker
			_ = x.Mask([]int{2})
			if err := inOrder(r.x.Poison, c.FreshPayload, c.FillKnownOutputs, r.meet, r.dispatch); err != nil {
				return err
			}
			_ = x.Mask(nil)
			heard := []int64{2, 2, 0}[r.rank]
			return inOrder(r.meet, x.Combine, func() error { return c.CheckCombined(r.x.routing, false) }, func() error { return r.wantHeard(heard, heard) })
		})
		wantSound(t, ranks, err)
	})
}
