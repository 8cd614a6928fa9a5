package builtin

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/transport"
	"epbench/internal/verify"
	"epbench/internal/workload"
)

const (
	hidden, topK = 300, 4
	timedSteps   = 5
)

// Every token picks every expert, so tests can say where a fault must show.
// Rank 0 holds experts 0 and 1.
var everyExpert = rig{work: workload.Workload{Seed: 3, Shape: workload.Shape{Tokens: []int{6, 5}, Hidden: hidden, TopK: topK, Experts: 4}}}

// A script is a series of steps, with any fault armed for only the last.
type script func(r *testRank, arm func() error) error

func checkedStep(r *testRank, arm func() error) error {
	x, c := r.x, r.checker
	return inOrder(r.x.Poison, c.FreshPayload, x.fabric.Barrier, arm,
		r.dispatch, func() error { return c.CheckReceived(r.x.routing, true) }, x.Combine, func() error { return c.CheckCombined(r.x.routing, true) })
}

// timed does not poison between steps, so the last finds plausible old data.
func timed(dispatches bool) script {
	return func(r *testRank, arm func() error) error {
		x, c := r.x, r.checker
		step := []func() error{x.Combine}
		if dispatches {
			step = []func() error{r.dispatch, x.Combine}
		}
		return inOrder(slices.Concat(
			[]func() error{r.x.Poison, c.FreshPayload, c.FillKnownOutputs, x.fabric.Barrier, r.dispatch},
			slices.Repeat(step, timedSteps-1), []func() error{arm}, step,
			[]func() error{func() error { return c.CheckReceived(r.x.routing, false) }, func() error { return c.CheckCombined(r.x.routing, false) }},
		)...)
	}
}

// plant runs a script with a fault in rank 1.
func (g rig) plant(t *testing.T, steps script, f fault) ([]*testRank, error) {
	return g.run(t, func(r *testRank) error {
		r.planted = f
		return steps(r, func() error { r.armed = r.rank == 1; return nil })
	})
}

func TestSoundStepsPassAndEveryElementIsCounted(t *testing.T) {
	for _, mapped := range []bool{false, true} {
		for dtype, steps := range []script{checkedStep, timed(true), timed(false)} {
			ranks, err := rig{everyExpert.work, device.DType(dtype), mapped, engine.LL}.plant(t, steps, fault{})
			if err != nil {
				t.Fatal(err)
			}
			for rank, r := range ranks {
				want := verify.Tally{Checked: int64(2*11+everyExpert.work.Tokens[rank]) * hidden, CleanChecks: 2}
				if r.checker.Tally != want {
					t.Errorf("mapped %v, script %d, rank %d: got %+v, want %+v", mapped, dtype, rank, r.checker.Tally, want)
				}
			}
		}
	}
}

func onSend(lane transport.Lane, change func(*Exchange, *transport.Send)) fault {
	return fault{round: func(x *Exchange, round *transport.Round) {
		if round.Lane == lane {
			change(x, &round.Sends[0])
		}
	}}
}

func dropWrite(_ *Exchange, send *transport.Send) { send.From.Size = 0 }

func sent(x *Exchange, send *transport.Send) []byte {
	return x.fabric.Addr(send.From).HostBytes(send.From.Size)
}

// flipInRow damages what rank 1 dispatches as its token 2 for expert 1.
func flipInRow(at func(device.Layout) int64) fault {
	return onSend(transport.DispatchLane, func(x *Exchange, send *transport.Send) {
		sent(x, send)[x.peers[0].headOut+(5+2)*x.layout.PackedStride+at(x.layout)] ^= 1
	})
}

func addToCounts(first, second byte) fault {
	return onSend(transport.DispatchLane, func(x *Exchange, send *transport.Send) {
		sent(x, send)[0] += first
		sent(x, send)[4] += second
	})
}

var (
	swapExperts = fault{scatter: func(d device.Device, s device.Scatter) error {
		s.Rows = slices.Clone(s.Rows)
		token := s.Rows[3*topK:][:topK]
		slices.Reverse(token)
		return d.Scatter(&s)
	}}
	staleSlot = onSend(transport.DispatchLane, func(x *Exchange, send *transport.Send) {
		send.To = x.peers[0].there.Arrivals[(x.dispatchRound.Step+1)%transport.Slots]
	})
	flipInOutput = onSend(transport.CombineLane, func(x *Exchange, send *transport.Send) {
		sent(x, send)[(6+4)*x.layout.WideStride+2*77+1] ^= 0x20
	})
	skipReduce = fault{reduce: func(device.Device, device.Reduce) error { return nil }}
	skipPick   = fault{reduce: func(d device.Device, r device.Reduce) error {
		r.Rows = slices.Clone(r.Rows)
		r.Rows[2*topK+1] = 0
		return d.Reduce(&r)
	}}
	lastBitOff = fault{reduce: func(d device.Device, r device.Reduce) error {
		err := d.Reduce(&r)
		r.Out.Add(4*r.Layout.WideStride + 2*(hidden-1)).HostBytes(1)[0] ^= 1
		return err
	}}
)

func TestFaultsAreCaughtAndNamed(t *testing.T) {
	const missing = "channel 0 and all after it: the row did not arrive"
	for _, c := range []struct {
		name  string
		steps script
		fault fault
		rank  int
		want  []string // parts of the first complaint
		wrong int64    // if it can be foretold
	}{
		{"dispatch dropped in the last step", timed(true), onSend(transport.DispatchLane, dropWrite), 0, []string{"dispatch: token 0 of rank 1, expert ", missing}, 10 * hidden},
		{"dispatch to the other slot", timed(true), staleSlot, 0, []string{"dispatch: token 0 of rank 1", missing}, 10 * hidden},
		{"dispatch cut short", timed(true), onSend(transport.DispatchLane, func(x *Exchange, s *transport.Send) { s.From.Size -= x.layout.PackedStride }),
			0, []string{"dispatch: token 4 of rank 1, expert 1, " + missing}, hidden},
		{"rows swapped between experts", timed(true), swapExperts, 0, []string{"dispatch: token 3 of rank 1", missing}, 2 * hidden},
		{"a row counted for the wrong expert", timed(true), addToCounts(255, 1), 0, []string{"dispatch: token 4 of rank 1, expert 0, " + missing}, hidden},
		{"a count too low", checkedStep, addToCounts(0, 255), 0, []string{"dispatch: token 4 of rank 1, expert 1, " + missing}, 0},
		{"one bit of a channel", timed(true), flipInRow(func(device.Layout) int64 { return 299 }), 0, []string{"dispatch: token 2 of rank 1, expert 1, channel 299: got"}, 1},
		{"one bit of a scale", timed(true), flipInRow(func(l device.Layout) int64 { return l.ScalesAt + 4 }), 0, []string{"dispatch: token 2 of rank 1, expert 1, channel 128: got"}, 128},
		{"combine dropped in the last step", timed(true), onSend(transport.CombineLane, dropWrite), 0, []string{"combine: token 0, expert ", " on rank 1, channel "}, 0},
		{"combine dropped in the last of many", timed(false), onSend(transport.CombineLane, dropWrite), 0, []string{"combine: token 0, expert ", " on rank 1, channel "}, 0},
		{"combine dropped in a checked step", checkedStep, onSend(transport.CombineLane, dropWrite), 0, []string{" on rank 1, channel 0: got NaN"}, 6 * hidden},
		{"one bit of an output", checkedStep, flipInOutput, 0, []string{"combine: token 4, expert 3 on rank 1, channel 77: got"}, 1},
		{"no reduce in the last of many", timed(false), skipReduce, 1, []string{"combine: token 0, in the sum over experts ["}, 0},
		{"a pick left out of the sum", checkedStep, skipPick, 1, []string{"combine: token 2, in the sum over experts ["}, 0},
		{"a sum rounded wrongly", checkedStep, lastBitOff, 1, []string{"combine: token 4, in the sum over experts [", "channel 299: got"}, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			ranks, err := everyExpert.plant(t, c.steps, c.fault)
			if err != nil {
				t.Fatal(err)
			}
			got := ranks[c.rank].checker.Tally
			if slices.ContainsFunc(c.want, func(part string) bool { return !strings.Contains(got.First, part) }) {
				t.Errorf("got %q, want %q", got.First, c.want)
			}
			if got.Wrong == 0 || c.wrong != 0 && got.Wrong != c.wrong {
				t.Errorf("%d elements are wrong, want %d", got.Wrong, c.wrong)
			}
			if other := ranks[1-c.rank].checker.Tally; other.CleanChecks < got.CleanChecks {
				t.Errorf("the other rank seems nearer the cause: %+v", other)
			}
		})
	}
}

func TestRowsThatNobodySentAreWrong(t *testing.T) {
	g := everyExpert
	g.work.Drop = 0.5 // leaves room in the slab
	ranks, err := g.plant(t, checkedStep, addToCounts(0, 1))
	if want := "dispatch: 1 rows arrived from rank 1 that none of its tokens sent"; err != nil || ranks[0].checker.First != want {
		t.Errorf("got %q and %v, want %q", ranks[0].checker.First, err, want)
	}
}

func TestCountsThatOverflowTheSlabEndTheStep(t *testing.T) {
	for _, f := range []fault{addToCounts(0, 1), onSend(transport.DispatchLane, dropWrite)} {
		if _, err := everyExpert.plant(t, checkedStep, f); !strings.Contains(fmt.Sprint(err), "the counts from rank 1 were corrupted") {
			t.Errorf("got %v", err)
		}
	}
}

func TestInjectedBitsAreFound(t *testing.T) {
	for dtype, name := range device.DTypeNames {
		ranks, err := rig{everyExpert.work, device.DType(dtype), true, []engine.Protocol{engine.LL, engine.HT, engine.LL, engine.HT, engine.LL}[dtype]}.run(t, func(r *testRank) error {
			c := r.checker
			flip := func(corrupt func() (bool, error)) func() error {
				return func() error { _, err := corrupt(); return err }
			}
			return inOrder(c.FreshPayload, c.FillKnownOutputs, r.dispatch, r.x.Combine,
				flip(c.CorruptReceived), func() error { return c.CheckReceived(r.x.routing, false) },
				flip(c.CorruptCombined), func() error { return c.CheckCombined(r.x.routing, false) })
		})
		want := []int64{2, 3, 2, 3, 2}[dtype] // under HT two experts share the row
		if err != nil || ranks[0].checker.Wrong != want {
			t.Errorf("%s: got %+v and %v, want %d wrong", name, ranks[0].checker.Tally, err, want)
		}
	}
}
