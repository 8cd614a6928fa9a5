package timeline

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"epbench/internal/engine"
	"epbench/internal/transport"
)

// A largeJob is one rank of many, of which one other has its slowest step elsewhere.
type largeJob struct {
	transport.Group
	ranks int
	sent  int
}

func (g *largeJob) Size() int { return g.ranks }

func (g *largeJob) Allgather(part []byte) ([][]byte, error) {
	g.sent = len(part)
	other := slices.Clone(part)
	_, err := binary.Encode(other, binary.LittleEndian, candidate{7000, time.Second})
	return append(slices.Repeat([][]byte{part}, g.ranks-1), other), err
}

func TestTheSlowestStepsOfAnyRankAreKept(t *testing.T) {
	times := slices.Repeat([]time.Duration{time.Millisecond}, 10_000)
	times[9999] = 300 * time.Millisecond
	for ranks, want := range map[int]string{
		2048:   "[0 1 2 3 4 5 6 7 8 9 10 11 12 13 6999 7000 7001 9998 9999]",
		20_000: "[6999 7000 7001]",
	} {
		group := &largeJob{ranks: ranks}
		chosen, err := Choose(group, times, MostSteps)
		if fmt.Sprint(chosen) != want || err != nil || group.sent > 200 {
			t.Errorf("%d ranks send %d bytes each and keep %v: %v", ranks, group.sent, chosen, err)
		}
	}
}

func TestAFileIsBoundedAndKeepsTheMeasurementsThatStalled(t *testing.T) {
	// These have as many digits as a day's run can give.
	const late, long = 86_399_999_999_999, 9_999_999_999
	half := engine.Span{Start: late, End: late + long, WaitStart: late, WaitEnd: late + long}
	track := Track{"rank 2047 (node-256)", slices.Repeat([]Step{{9_999_999, engine.StepSpans{Dispatch: half, Combine: half}}}, 9)}
	var trace Trace
	for _, spread := range []float64{2, 500, 1, 30, 3} {
		trace.Add(Measurement{Tracks: slices.Repeat([]Track{track}, 2048), Spread: spread})
	}
	if kept := trace.Measurements; len(kept) != 2 || kept[0].Spread != 500 || kept[1].Spread != 30 || trace.Dropped != 3 {
		t.Fatalf("it kept %d and dropped %d", len(kept), trace.Dropped)
	}
	few := Measurement{Tracks: slices.Repeat([]Track{track}, 100)}
	var file bytes.Buffer
	if err := (&Trace{Measurements: []Measurement{few}}).Write(&file); err != nil || file.Len()/few.steps() > MostBytes/MostSteps {
		t.Errorf("%d steps take %d bytes: %v", few.steps(), file.Len(), err)
	}
}
