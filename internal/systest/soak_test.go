package systest

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"

	"epbench/internal/testenv"
	"epbench/report"
)

var (
	soakRounds = flag.Int("soak.rounds", 10, "rounds of TestSoak; `make soak` asks for 500")
	soakSeed   = flag.Uint64("soak.seed", 1, "what TestSoak draws its rounds from")
)

// The good ends of a round.
const (
	finished     = "finished"
	maskedAndRed = "masked, then failed"
	failedAtOnce = "failed"
	caught       = "wrong data caught"
	tooLate      = "over before it"
)

var outcomes = []string{finished, maskedAndRed, failedAtOnce, caught, tooLate}

// TestSoak wants no hang, no wrong data, no blame for a rank that was only
// waiting, and no process left. One round is -run 'TestSoak/^17$'.
func TestSoak(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	tally := soakTally{ends: map[string]map[string]int{}}
	if testing.Verbose() {
		t.Cleanup(tally.print)
	}
	for number := range *soakRounds {
		parallel(t, fmt.Sprint(number), func(t *testing.T) {
			round := drawRound(*soakSeed, number)
			tasks, struck := round.play(t)
			var records []report.Record
			for _, task := range tasks {
				task.wantNothingLeft()
				equal(t, "having a stack trace", strings.Contains(task.stderr(), "goroutine "), false)
				records = append(records, task.records()...)
			}
			outcome := round.judge(t, tasks, records, struck)
			if t.Failed() {
				t.Fatalf("%+v", round)
			}
			tally.add(round, outcome, records)
		})
	}
}

func (r soakRound) judge(t *testing.T, tasks []*job, records []report.Record, struck bool) string {
	t.Helper()
	if r.mishap == corruption {
		equal(t, "status", only(t, tasks[0].wantExit(1).records()).Status, report.StatusWrong)
		return caught
	}
	for _, record := range records {
		for i, phase := range record.Phases {
			equal(t, fmt.Sprint("being exact in phase ", i), phase.Verified.Wrong == 0 && phase.Verified.Checked > 0, true)
			if phase.Lost != nil {
				equal(t, "the lost", fmt.Sprint(phase.Lost, r.harmsARank()), fmt.Sprint([]int{r.target}, true))
			}
		}
	}
	if tasks[0].exitCode() == 0 {
		wantPlanFollowed(t, only(t, records), r.plan)
		if !struck {
			return tooLate
		}
		return finished
	}
	equal(t, "failing with a cause", struck && r.mishap != noMishap, true)
	if r.mishap != killNode {
		tasks[0].wantExit(1)
	}
	if !r.harmsARank() {
		return failedAtOnce
	}
	record := only(t, records)
	matches(t, record.Error, fmt.Sprintf(`^rank %d \(\S+\): (was killed by SIGKILL|stopped responding)`, r.target))
	if slices.ContainsFunc(record.Phases, func(p report.Phase) bool { return p.Lost != nil }) {
		return maskedAndRed
	}
	return failedAtOnce
}

func (r soakRound) harmsARank() bool {
	return r.mishap == killRank || r.mishap == stopRank || r.mishap == pauseRank
}

type soakTally struct {
	sync.Mutex
	ends                  map[string]map[string]int // by transport and mishap, and by outcome
	rounds, phases, kills int
	checked               int64
}

func (s *soakTally) add(round soakRound, outcome string, records []report.Record) {
	s.Lock()
	defer s.Unlock()
	kind := round.transport + "\t" + round.mishap
	if s.ends[kind] == nil {
		s.ends[kind] = map[string]int{}
	}
	s.ends[kind][outcome]++
	s.rounds++
	for _, record := range records {
		for _, phase := range record.Phases {
			s.phases, s.kills, s.checked = s.phases+1, s.kills+len(phase.Killed), s.checked+phase.Verified.Checked
		}
	}
}

func (s *soakTally) print() {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "transport\tmishap\t"+strings.Join(outcomes, "\t"))
	for _, kind := range slices.Sorted(maps.Keys(s.ends)) {
		fmt.Fprint(table, kind)
		for _, outcome := range outcomes {
			fmt.Fprint(table, "\t", s.ends[kind][outcome])
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush()
	fmt.Printf("%d rounds passed, with %d phases, %d planned kills and %d elements checked\n", s.rounds, s.phases, s.kills, s.checked)
}
