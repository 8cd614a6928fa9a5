package cli

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"epbench/internal/compare"
	"epbench/internal/config"
	"epbench/internal/console"
	"epbench/internal/formats"
	"epbench/internal/job"
	"epbench/internal/lists"
	"epbench/report"
)

// A gate judges a sweep against a baseline, and has its unclear cases measured again.
// Only task 0 holds records, and it tells the others what to measure.
type gate struct {
	criteria
	baseline  setting
	maxRepeat int

	before, after []*report.Record
}

func gateFlags() []cli.Flag {
	return append([]cli.Flag{
		&cli.StringFlag{Name: "baseline", Usage: "compare with this file or folder, and repeat unclear cases until they have a verdict"},
		&cli.StringFlag{Name: "max-repeat", Usage: "with --baseline: the maximum number of repeats of a case", DefaultText: strconv.Itoa(compare.DefaultMaxRepeat)},
	}, criteriaFlags()...)
}

// readGate returns nil if there is no baseline.
func readGate(c *cli.Context) (g *gate, err error) {
	g = &gate{baseline: lookUp(c, "baseline", "")}
	if g.baseline.source == fromDefault {
		return nil, needBaseline(c, "max-repeat")
	}
	if g.criteria, err = readCriteria(c); err != nil {
		return nil, err
	}
	g.maxRepeat, err = read(c, "max-repeat", strconv.Itoa(compare.DefaultMaxRepeat), whole(1, config.MaxRepeat))
	return g, err
}

// load reads the baseline before anything is measured, so that a bad one costs nothing.
func (g *gate) load(past history, outputs []setting) (err error) {
	if g.before, err = readBaseline(g.baseline.value); err != nil {
		return err
	}
	g.after = slices.Clone(past.records)
	for _, file := range outputs {
		if formats.IsStore(file.value) && isWithin(file.value, g.baseline.value) {
			printWarnings([]string{fmt.Sprintf("%v is part of %v, so this run will become part of the baseline", file, g.baseline)})
		}
	}
	return g.checkMetric(g.before)
}

// nextRounds says, by the cases' names, what is still to be measured.
func (g *gate) nextRounds(cases []config.Case) map[string]compare.Round {
	planned := map[string]int{}
	for _, c := range cases {
		planned[c.Name()] = c.Repeat
	}
	return compare.Judge(g.before, g.after, g.Options).NextRounds(planned, g.maxRepeat)
}

// extend gives the cases that have a round, and the measurements of theirs that come before it.
func extend(cases []config.Case, rounds map[string]compare.Round) (extended []config.Case, stored config.Stored) {
	stored = config.Stored{}
	for _, c := range cases {
		round, isDue := rounds[c.Name()]
		if !isDue || stored[config.Measurement{Case: c.Name()}] > 0 {
			continue
		}
		c.Repeat = round.To
		extended = append(extended, c)
		for repeat := range round.From {
			stored[config.Measurement{Case: c.Name(), Repeat: repeat}] = 1
		}
	}
	return extended, stored
}

// settle measures round after round, until no case is both unclear and short of the most repeats.
// All tasks call it together.
func (m *measureRequest) settle(task *job.Task) error {
	for !task.Broken() {
		rounds, err := job.Scatter(task, func(func()) ([]map[string]compare.Round, error) {
			return slices.Repeat([]map[string]compare.Round{m.gate.nextRounds(m.cases)}, task.Count), nil
		})
		if err != nil || len(rounds) == 0 {
			return err
		}
		cases, stored := extend(m.cases, rounds)
		progress := newSweepProgress(m.out, cases, stored)
		if task.Reports() {
			fmt.Fprintf(console.Stderr, "run %s: %s unclear, so %s more to take\n", m.out.run, lists.Count(len(cases), "case"), lists.Count(progress.total, "measurement"))
		}
		if err := m.sweep(task, cases, stored, extraRound{progress, rounds}); err != nil {
			return err
		}
	}
	return nil
}

// An extraRound marks its records, so that any later comparison allows for the repeated looks.
type extraRound struct {
	*sweepProgress
	rounds map[string]compare.Round
}

func (e extraRound) Record(r *report.Record) error {
	r.RiskShare = e.rounds[r.Case].RiskShare
	return e.sweepProgress.Record(r)
}

// conclude prints the verdicts, and puts them in the outputs that only sum records up.
func (g *gate) conclude(out *output, stdout io.Writer) (regressed bool, err error) {
	result := compare.Judge(g.before, g.after, g.Options)
	warnOfSelfComparison(result)
	for _, file := range out.files {
		if !slices.Contains([]string{".jsonl", ".json", ".csv"}, strings.ToLower(filepath.Ext(file.value))) {
			err = errors.Join(err, formats.WriteComparison(file.value, result))
		}
	}
	if out.format == formatCSV { // A second header would spoil the records' table.
		return result.AnyFails(), errors.Join(err, formats.WriteComparisonAsTable(console.Stderr, result))
	}
	return result.AnyFails(), errors.Join(err, verdictPrinters[out.format](stdout, result))
}
