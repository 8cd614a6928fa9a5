package bench

import (
	"strings"
	"testing"

	"epbench/internal/testenv"
	"epbench/report"
)

func simulate(t *testing.T, s simulation) costs {
	t.Helper()
	testenv.Slow(t)
	c, err := s.run()
	if err != nil {
		t.Fatal(err)
	}
	if w := c.Result.World; w.Ranks != s.Tasks*s.RanksPerTask || w.Nodes != s.Tasks {
		t.Fatalf("%+v ran as %+v", s, w)
	}
	return c
}

// The allowances are two or three times what is used. At this size, 64 bytes for each
// pair of ranks would take all of a rank's.
func TestMemoryGrowsNoFasterThanRanks(t *testing.T) {
	const ranks, rankAllowance, taskAllowance = 512, 32 << 10, 450 << 10
	small, large := simulate(t, simulation{Tasks: 2, RanksPerTask: 8}), simulate(t, simulation{Tasks: ranks / 8, RanksPerTask: 8})
	inRank, inTask := (large.RankBytes-small.RankBytes)/ranks, (large.TaskBytes-small.TaskBytes)/ranks
	t.Logf("each rank of the job costs a rank %d bytes, and task 0 %d", inRank, inTask)
	if inRank > rankAllowance || inTask > taskAllowance {
		t.Errorf("the most is %d and %d", rankAllowance, taskAllowance)
	}

	var table strings.Builder
	if err := report.NewTable(&table).Write(large.Result); err != nil || strings.Count(table.String(), "\n") > 50 {
		t.Errorf("the table does not fit a screen: %v\n%s", err, &table)
	}
}

func TestAMillionStepsDoNotExhaustTaskZero(t *testing.T) {
	const steps, most = 1_000_000, 400 << 20
	c := simulate(t, simulation{Tasks: 4, RanksPerTask: 16, Samples: steps})
	if t.Logf("task 0 took %d MiB", c.TaskBytes>>20); len(c.Result.Samples) < 1000 || c.TaskBytes > most {
		t.Errorf("it kept %d samples, and may take %d MiB", len(c.Result.Samples), most>>20)
	}
}
