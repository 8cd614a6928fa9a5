package formats

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"epbench/internal/figures"
	"epbench/report"
)

// A gauge gathers its samples, since the format wants each metric in one piece.
type gauge struct {
	name, help string
	samples    strings.Builder
}

func (g *gauge) set(labels string, value float64) {
	fmt.Fprintf(&g.samples, "%s{%s} %s\n", g.name, labels, decimal(value))
}

func writeGauges(w io.Writer, gauges ...*gauge) error {
	for _, g := range gauges {
		if g.samples.Len() > 0 {
			if _, err := fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s gauge\n%[3]s", g.name, g.help, g.samples.String()); err != nil {
				return err
			}
		}
	}
	return nil
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// label is one more label, to follow others.
func label(name, value string) string {
	return "," + name + `="` + labelEscaper.Replace(strings.ToValidUTF8(value, "\uFFFD")) + `"`
}

// labelsOf gives all that makes a case, so that its series never depend on its fellows.
func labelsOf(c *figures.Case) string {
	var labels strings.Builder
	for _, s := range c.Settings {
		if s.Value != "" {
			labels.WriteString(label(s.Name, s.Value))
		}
	}
	return labels.String()[1:]
}

func zeroOrOne(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}

// writePrometheus writes for node_exporter's textfile collector, which refuses
// timestamps and a series that comes twice. A gauge is of the present, so each
// case has the medians of its latest run.
func writePrometheus(w io.Writer, records []*report.Record) error {
	ok := &gauge{name: "epbench_case_ok", help: "Whether every record of the case finished with the right data."}
	count := &gauge{name: "epbench_case_records", help: "How many records the figures are medians of."}
	when := &gauge{name: "epbench_case_timestamp_seconds", help: "When the case was last measured."}
	latency := &gauge{name: "epbench_latency_seconds", help: "Time of a step, an operation, a path or a phase."}
	bandwidth := &gauge{name: "epbench_bandwidth_bytes_per_second", help: "Logical bandwidth of a step for each rank, or bandwidth of a path."}
	straggler := &gauge{name: "epbench_straggler_rank", help: "The rank that the others waited for in the last record, or -1."}
	for _, c := range figures.Group(records) {
		labels, latest := labelsOf(c), c.Records
		last := latest[len(latest)-1]
		ok.set(labels, zeroOrOne(figures.Failure(latest) == ""))
		count.set(labels, float64(len(latest)))
		when.set(labels, float64(last.Time.Unix()))
		if last.Straggler != nil {
			straggler.set(labels, float64(*last.Straggler))
		} else {
			straggler.set(labels, -1)
		}
		for _, p := range figures.Typical(latest) {
			for _, s := range figures.Statistics {
				latency.set(labels+label("part", p.Name)+",stat="+strconv.Quote(s.Name), s.Of(p.Micros)/1e6)
			}
			if p.GBPerSecond > 0 {
				bandwidth.set(labels+label("part", p.Name), p.GBPerSecond*1e9)
			}
		}
	}
	return writeGauges(w, ok, count, when, latency, bandwidth, straggler)
}
