package builtin

import (
	"fmt"
	"strings"
	"testing"

	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/transport"
	"epbench/internal/workload"
)

func (g rig) under(protocol engine.Protocol) rig {
	g.protocol = protocol
	return g
}

func TestHTPassesWhateverTheGapsBetweenSources(t *testing.T) {
	// Most picks are dropped, so that slabs are part empty. Wide rows make the
	// gaps worth a second launch.
	for _, hidden := range []int{33, launchBytes / 2} {
		if hidden > 33 && testing.Short() {
			continue
		}
		work := workload.Workload{Seed: 5, Drop: 0.6, Shape: workload.Shape{Tokens: []int{4, 0, 3, 2}, Hidden: hidden, TopK: 3, Experts: 9}}
		for i, steps := range []script{checkedStep, timed(true), timed(false)} {
			ranks, err := rig{work: work, dtype: device.DType(i), mapped: i != 1, protocol: engine.HT}.plant(t, steps, fault{})
			wantSound(t, ranks, err)
		}
	}
}

// The order of adding shows only in a few elements of a hundred thousand.
func TestHTAddsPartialSumsInRankOrder(t *testing.T) {
	work := workload.Workload{Seed: 1, Shape: workload.Shape{Tokens: []int{40, 0, 0, 0, 0}, Hidden: 4096, TopK: 5, Experts: 5}}
	ranks, err := rig{work: work, mapped: true, protocol: engine.HT}.run(t, func(r *testRank) error {
		c := r.checker
		return inOrder(c.FillKnownOutputs, r.meet, r.dispatch, r.x.Combine, func() error { return c.CheckCombined(r.x.routing, false) })
	})
	wantSound(t, ranks, err)
}

func wantSound(t *testing.T, ranks []*testRank, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	var checked int64
	for _, r := range ranks {
		if checked += r.checker.Checked; r.checker.Wrong > 0 {
			t.Errorf("rank %d: %s", r.rank, r.checker.First)
		}
	}
	if checked == 0 {
		t.Error("nothing was checked")
	}
}

func TestHTMovesOneRowEachWayForATokenAndRank(t *testing.T) {
	sizes := map[transport.Lane]int64{}
	ranks, err := everyExpert.under(engine.HT).plant(t, checkedStep, fault{round: func(_ *Exchange, round *transport.Round) {
		sizes[round.Lane] = round.Sends[0].From.Size
	}})
	wantSound(t, ranks, err)
	x := ranks[1].x
	if got, want := sizes[transport.DispatchLane], x.peers[0].headOut+5*x.layout.PackedStride; got != want {
		t.Errorf("rank 1 dispatched %d bytes, want %d", got, want)
	}
	if got, want := sizes[transport.CombineLane], 6*x.layout.WideStride; got != want {
		t.Errorf("rank 1 sent back %d bytes, want %d", got, want)
	}
	if got, err := x.RowsReceived(); err != nil || got != 2*11 {
		t.Errorf("its experts got %d rows, want 22", got)
	}
}

// inTable changes the table that rank 1 sends, which has room for 5 rows.
func inTable(change func(t table)) fault {
	return onSend(transport.DispatchLane, func(x *Exchange, send *transport.Send) {
		t := x.tableTo(&x.peers[0])[:1+2*5*topK]
		change(t)
		copy(sent(x, send)[x.countsSize(0):], device.AsBytes(t))
	})
}

// onPlace changes the place of the pick that rank 1's token 2 has for expert 0.
func onPlace(change func(t table, i int)) fault {
	return inTable(func(t table) {
		for k, place := range t.places(2, topK) {
			if place == 2 {
				change(t, 1+2*topK+k)
			}
		}
	})
}

func TestHTFaultsAreCaughtAndNamed(t *testing.T) {
	const missing = "dispatch: token 2 of rank 1, expert 0, channel 0 and all after it: the row did not arrive"
	for _, c := range []struct {
		name  string
		steps script
		fault fault
		want  string // of rank 0's first complaint, or of the error
	}{
		{"dispatch dropped in the last step", timed(true), onSend(transport.DispatchLane, dropWrite), "dispatch: token 0 of rank 1"},
		{"a pick left out", checkedStep, onPlace(func(t table, i int) { t[i] = nowhere }), missing},
		{"a pick given to another expert", checkedStep, onPlace(func(t table, i int) { t[i] += 5 }), missing},
		{"two picks in one place", checkedStep, onPlace(func(t table, i int) { t[i] = 1 }), missing},
		{"one bit of a weight", timed(true), onPlace(func(t table, i int) { t[i+5*topK] ^= 1 }), "token 2 of rank 1, expert 0, its weight: got"},
		{"too few rows", checkedStep, inTable(func(t table) { t[0] = 2 }), "dispatch: token 2 of rank 1, expert "},
		{"too many rows", checkedStep, inTable(func(t table) { t[0] = 6 }), "the table from rank 1 was corrupted in transit: it announces 6 rows"},
		{"a place past the outputs", checkedStep, onPlace(func(t table, i int) { t[i] = 10 }), "corrupted in transit: it names pick 10"},
		{"a place before them", checkedStep, onPlace(func(t table, i int) { t[i] = -2 }), "corrupted in transit: it names pick -2"},
		{"combine dropped in the last of many", timed(false), onSend(transport.CombineLane, dropWrite), "combine: token 0, the partial sum over experts ["},
		{"no partial sums in the last of many", timed(false), skipReduce, "] on rank 1, channel "},
		{"a pick left out of a partial sum", checkedStep, fault{reduce: func(d device.Device, r device.Reduce) error {
			clear(r.Rows[3*topK:][:topK-1])
			return d.Reduce(&r)
		}}, "combine: token 3, the partial sum over experts ["},
	} {
		t.Run(c.name, func(t *testing.T) {
			ranks, err := everyExpert.under(engine.HT).plant(t, c.steps, c.fault)
			if got := fmt.Sprint(ranks[0].checker.First, err); !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
