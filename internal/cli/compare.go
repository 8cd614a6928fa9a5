package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"epbench/internal/compare"
	"epbench/internal/config"
	"epbench/internal/formats"
	"epbench/report"
)

var verdictPrinters = map[string]func(io.Writer, *compare.Result) error{
	formatTable: formats.WriteComparisonAsTable,
	formatJSON:  formats.WriteComparisonAsJSONLines,
	formatCSV:   formats.WriteComparisonAsCSV,
}

func (p *program) compareCommand() *cli.Command {
	return &cli.Command{
		Name: "compare", Usage: "compare new results with a baseline, or the values of a flag with each other",
		ArgsUsage: "OLD NEW", UsageText: "epbench compare OLD NEW [flags]\nepbench compare --by KEY PATH... [flags]", Action: p.compare,
		Description: "Each path is a file or a folder of records, and each record is one sample.\n" +
			"A slower, failed or missing case exits 3; with --by, only a failed one does.",
		Flags: append(comparisonFlags("also write the verdicts to this file, in any format that report writes except .jsonl"),
			&cli.StringFlag{Name: "by", Usage: "compare each value of this flag, env.NAME or label.KEY with the first that was measured"}),
	}
}

func criteriaFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "threshold", Usage: "the smallest change that counts as faster or slower", DefaultText: defaultThreshold},
		&cli.StringFlag{Name: "metric", Usage: "the metric to compare: " + compare.MetricHelp, DefaultText: "p50"},
		&cli.BoolFlag{Name: "strict", Usage: "also exit 3 for an unclear case", DisableDefaultText: true},
	}
}

func comparisonFlags(outputUsage string) []cli.Flag {
	return append(criteriaFlags(),
		&cli.StringFlag{Name: "format", Usage: "table, json or csv", DefaultText: formatTable},
		&cli.StringSliceFlag{Name: "output", Usage: outputUsage + "; may repeat", KeepSpace: true})
}

// needBaseline refuses the criteriaFlags, and any others named, where there is nothing to judge against.
func needBaseline(c *cli.Context, others ...string) error {
	for _, name := range append(others, "threshold", "metric", "strict") {
		if c.IsSet(name) {
			return fmt.Errorf("--%s needs a --baseline to judge against", name)
		}
	}
	return nil
}

var defaultThreshold = fmt.Sprintf("%g%%", 100*compare.DefaultThreshold)

// percentage will not guess whether 0.5 is a half or a half of one per cent.
func percentage(value string) (float64, error) {
	digits, marked := strings.CutSuffix(strings.TrimSpace(value), "%")
	x, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if err != nil || !(x >= 0 && x <= 1e6) {
		return 0, errors.New("must be a percentage, such as 5%")
	}
	if !marked && x > 0 && x < 1 {
		return 0, fmt.Errorf("could mean %.6g%% or %.6g%%; write the one you mean", x, 100*x)
	}
	return x / 100, nil
}

// criteria are what the criteriaFlags say.
type criteria struct {
	compare.Options
	metric setting
}

func readCriteria(c *cli.Context) (j criteria, err error) {
	if j.Threshold, err = read(c, "threshold", defaultThreshold, percentage); err != nil {
		return j, err
	}
	if j.Strict, err = read(c, "strict", "false", onOrOff); err != nil {
		return j, err
	}
	j.metric = lookUp(c, "metric", "")
	if j.metric.source != fromDefault {
		j.Metric, err = parse(j.metric, compare.ParseMetric)
	}
	return j, err
}

func (j criteria) checkMetric(baseline []*report.Record) error {
	if j.metric.source != fromDefault && !slices.ContainsFunc(baseline, j.Metric.In) {
		return fmt.Errorf("%v: no record of the baseline has that figure", j.metric)
	}
	return nil
}

func (j criteria) judge(before, after []*report.Record) (*compare.Result, error) {
	if err := j.checkMetric(before); err != nil {
		return nil, err
	}
	result := compare.Judge(before, after, j.Options)
	warnOfSelfComparison(result)
	return result, nil
}

func warnOfSelfComparison(result *compare.Result) {
	if warning := result.SelfWarning(); warning != "" {
		printWarnings([]string{warning})
	}
}

// comparisonOptions are what compare and report read from their flags.
type comparisonOptions struct {
	criteria
	format string
	files  []setting
}

func readComparisonOptions(c *cli.Context, checkName func(string) error, inputs []string) (j comparisonOptions, err error) {
	if j.format, err = read(c, "format", formatTable, oneOf(formatTable, formatJSON, formatCSV)); err != nil {
		return j, err
	}
	if j.criteria, err = readCriteria(c); err != nil {
		return j, err
	}
	j.files = outputFiles(c)
	return j, checkDestinations(j.files, checkName, inputs)
}

// write tries every file, so that one that fails loses nothing.
func (j comparisonOptions) write(result *compare.Result) (err error) {
	for _, file := range j.files {
		err = errors.Join(err, formats.WriteComparison(file.value, result))
	}
	return err
}

// compare needs no job: under a launcher, task 0 does it all.
func (p *program) compare(c *cli.Context) error {
	if p.launch.Task != 0 {
		return nil
	}
	j, err := readComparisonOptions(c, formats.CheckForComparison, c.Args().Slice())
	if err != nil {
		return p.refuseAlone(err)
	}
	var result *compare.Result
	if by := lookUp(c, "by", ""); by.source == fromDefault {
		result, err = j.judgeSides(c.Args().Get(0), c.Args().Get(1))
	} else if c.IsSet("strict") {
		err = errors.New("--strict does not apply with --by, where only a failed case exits 3")
	} else {
		result, err = j.judgeArms(by, c.Args().Slice())
	}
	if err != nil {
		return p.refuseAlone(err)
	}
	if err := errors.Join(j.write(result), verdictPrinters[j.format](p.stdout, result)); err != nil {
		p.code = complain(exitFailed, err)
	} else if result.AnyFails() {
		p.code = exitRegressed
	}
	return nil
}

func (j criteria) judgeSides(oldPath, newPath string) (*compare.Result, error) {
	before, err := readBaseline(oldPath)
	if err != nil {
		return nil, err
	}
	// A night that stored nothing is a night on which every case is missing.
	after, err := readRecords(newPath)
	if err != nil {
		return nil, err
	}
	return j.judge(before, after)
}

func (j criteria) judgeArms(by setting, paths []string) (*compare.Result, error) {
	key, err := parse(by, armKey)
	if err != nil {
		return nil, err
	}
	records, err := readSomeRecords(paths)
	if err != nil {
		return nil, err
	}
	if err := j.checkMetric(records); err != nil {
		return nil, err
	}
	result, err := compare.By(key, records, j.Options)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", by, err)
	}
	return result, nil
}

// armKey takes a flag's name as a sweep file does, in any case and with _ for -.
func armKey(value string) (string, error) {
	value = strings.TrimLeft(strings.TrimSpace(value), "-")
	for _, prefix := range []string{config.EnvPrefix, compare.LabelPrefix} {
		if len(value) > len(prefix) && strings.HasPrefix(value, prefix) {
			return value, nil
		}
	}
	name := strings.ReplaceAll(strings.ToLower(value), "_", "-")
	if _, isFlag := caseFlag(name); !isFlag && name != "ranks" && name != "nodes" {
		return "", errors.New("must be the name of a flag for measuring, ranks, nodes, env.NAME or label.KEY")
	}
	return name, nil
}
