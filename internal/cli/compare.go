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
		Name: "compare", Usage: "judge new results against a baseline", ArgsUsage: "OLD NEW", Action: p.compare,
		Description: "Each side is a file or a folder of records, and each record is one sample.\nA slower, failed or missing case exits 3.",
		Flags:       judgingFlags("also write the verdicts to this file, of any kind that report writes but .jsonl"),
	}
}

func judgingFlags(outputUsage string) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "threshold", Usage: "the least change that matters", DefaultText: thresholdFallback},
		&cli.StringFlag{Name: "metric", Usage: "the figure to judge: " + compare.MetricHelp, DefaultText: "p50"},
		&cli.BoolFlag{Name: "strict", Usage: "an unclear case fails too", DisableDefaultText: true},
		&cli.StringFlag{Name: "format", Usage: "table, json or csv", DefaultText: formatTable},
		&cli.StringSliceFlag{Name: "output", Usage: outputUsage + "; may repeat", KeepSpace: true},
	}
}

var thresholdFallback = fmt.Sprintf("%g%%", 100*compare.DefaultThreshold)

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

// A judging is what compare and report read from their flags.
type judging struct {
	compare.Options
	metric setting
	format string
	files  []setting
}

func readJudging(c *cli.Context, checkName func(string) error, inputs []string) (j judging, err error) {
	if j.format, err = read(c, "format", formatTable, oneOf(formatTable, formatJSON, formatCSV)); err != nil {
		return j, err
	}
	if j.Threshold, err = read(c, "threshold", thresholdFallback, percentage); err != nil {
		return j, err
	}
	if j.Strict, err = read(c, "strict", "false", onOrOff); err != nil {
		return j, err
	}
	if j.metric = lookUp(c, "metric", ""); j.metric.source != fromDefault {
		if j.Metric, err = parse(j.metric, compare.ParseMetric); err != nil {
			return j, err
		}
	}
	j.files = outputFiles(c)
	return j, checkDestinations(j.files, checkName, inputs)
}

func (j judging) judge(before, after []*report.Record) (*compare.Result, error) {
	if j.metric.source != fromDefault && !slices.ContainsFunc(before, j.Metric.In) {
		return nil, fmt.Errorf("%v: no record of the baseline has that figure", j.metric)
	}
	return compare.Judge(before, after, j.Options), nil
}

// write tries every file, so that one that fails loses nothing.
func (j judging) write(result *compare.Result) (err error) {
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
	j, err := readJudging(c, formats.CheckForComparison, c.Args().Slice())
	if err != nil {
		return p.refuseAlone(err)
	}
	before, err := readBaseline(c.Args().Get(0))
	if err != nil {
		return p.refuseAlone(err)
	}
	// A night that stored nothing is a night on which every case is missing.
	after, err := readRecords(c.Args().Get(1))
	if err != nil {
		return p.refuseAlone(err)
	}
	result, err := j.judge(before, after)
	if err != nil {
		return p.refuseAlone(err)
	}
	if err := errors.Join(j.write(result), verdictPrinters[j.format](p.stdout, result)); err != nil {
		p.code = complain(exitFailed, err)
	} else if result.Red() {
		p.code = exitRegressed
	}
	return nil
}
