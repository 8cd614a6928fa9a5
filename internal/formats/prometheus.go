package formats

import (
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"epbench/internal/compare"
	"epbench/internal/figures"
	"epbench/report"
)

// A gauge gathers its samples, since the format wants each metric in one piece.
type gauge struct {
	name, help string
	samples    strings.Builder
}

func (g *gauge) set(labels string, value float64) {
	if labels != "" {
		labels = "{" + labels[1:] + "}"
	}
	fmt.Fprintf(&g.samples, "%s%s %s\n", g.name, labels, decimal(value))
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

var notInLabelName = regexp.MustCompile(`\W`)

// label starts with a comma, so that labels can be joined.
func label(name, value string) string {
	return "," + notInLabelName.ReplaceAllString(name, "_") + `="` + labelEscaper.Replace(strings.ToValidUTF8(value, "\uFFFD")) + `"`
}

// labelsOf gives all that makes a case, so that its series never depend on the other cases.
func labelsOf(c *figures.Case) string {
	var labels strings.Builder
	for _, s := range c.Settings {
		if s.Value != "" {
			labels.WriteString(label(s.Name, s.Value))
		}
	}
	return labels.String()
}

// infoLabels are the model's name and the user's labels. They have a series of their own, so
// that changing one ends no series of figures.
func infoLabels(records []*report.Record) string {
	// Two keys may be one name to Prometheus, which refuses a label that comes twice.
	values := figures.Values(records, func(r *report.Record) []figures.Setting {
		labels := []figures.Setting{{Name: "model", Value: r.Config.Model}}
		for key, value := range r.Labels {
			labels = append(labels, figures.Setting{Name: "label_" + notInLabelName.ReplaceAllString(key, "_"), Value: value})
		}
		return labels
	})
	var labels strings.Builder
	for _, name := range slices.Sorted(maps.Keys(values)) {
		labels.WriteString(label(name, strings.Join(values[name], ",")))
	}
	return labels.String()
}

func zeroOrOne(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}

// writePrometheus writes for node_exporter's textfile collector, which refuses
// timestamps and a series that comes twice. A gauge is of the present, so each
// case has the medians of its last night.
func writePrometheus(w io.Writer, records []*report.Record) error {
	ok := &gauge{name: "epbench_case_ok", help: "Whether every record of the case finished with the right data, and within its limits."}
	count := &gauge{name: "epbench_case_records", help: "How many records the figures are medians of."}
	when := &gauge{name: "epbench_case_timestamp_seconds", help: "When the case was last measured."}
	latency := &gauge{name: "epbench_latency_seconds", help: "Time of a step, an operation, a path or a phase."}
	bandwidth := &gauge{name: "epbench_bandwidth_bytes_per_second", help: "Logical bandwidth of a step for each rank, or bandwidth of a path."}
	forward := &gauge{name: "epbench_forward_seconds", help: "Time in dispatch and combine over all of a model's MoE layers."}
	straggler := &gauge{name: "epbench_straggler_rank", help: "The rank that the others waited for in the last record, or -1."}
	info := &gauge{name: "epbench_case_info", help: "Always 1, with the model's name and the labels of the case's records."}
	health := newHealthGauges()
	for _, c := range figures.Present(records) {
		labels, last := labelsOf(c), c.Records[len(c.Records)-1]
		health.set(labels, c.Records)
		ok.set(labels, zeroOrOne(figures.Trouble(c.Records) == ""))
		if about := infoLabels(c.Records); about != "" {
			info.set(labels+about, 1)
		}
		count.set(labels, float64(len(c.Records)))
		when.set(labels, float64(last.Time.Unix()))
		if last.Straggler != nil {
			straggler.set(labels, float64(*last.Straggler))
		} else {
			straggler.set(labels, -1)
		}
		for _, pass := range figures.ForwardPasses(c.Records) {
			forward.set(labels+label("moe_layers", strconv.Itoa(pass.Layers)), pass.Micros/1e6)
		}
		for _, p := range figures.Typical(c.Records) {
			for _, s := range figures.Statistics {
				if micros := s.Of(p.Micros); micros > 0 {
					latency.set(labels+label("part", p.Name)+label("stat", s.Name), micros/1e6)
				}
			}
			if p.GBPerSecond > 0 {
				bandwidth.set(labels+label("part", p.Name), p.GBPerSecond*1e9)
			}
		}
	}
	return writeGauges(w, ok, count, when, latency, bandwidth, straggler, info, forward,
		&health.suspect, &health.stalled, &health.stallRank, &health.limit, &health.inconclusive)
}

// writeComparisonAsPrometheus gives the new records' gauges too, so that pinning a baseline ends no series.
func writeComparisonAsPrometheus(w io.Writer, result *compare.Result) error {
	failed := &gauge{name: "epbench_compare_failed", help: "Whether the comparison as a whole fails."}
	counts := &gauge{name: "epbench_compare_cases", help: "How many cases have each verdict."}
	when := &gauge{name: "epbench_compare_timestamp_seconds", help: "When the last of the new records was measured."}
	fails := &gauge{name: "epbench_compare_case_failed", help: "Whether the case's verdict fails the comparison."}
	ratios := &gauge{name: "epbench_compare_ratio", help: "The new figure over the baseline's."}
	doubts := &gauge{name: "epbench_compare_doubtful_records", help: "Records with ECC errors or throttling, degraded, or pooled with unlike ones."}
	failed.set("", zeroOrOne(result.AnyFails()))
	for _, v := range compare.Verdicts {
		counts.set(label("verdict", string(v)), float64(result.Count(v)))
	}
	if _, last := figures.Span(result.New); !last.IsZero() {
		when.set("", float64(last.Unix()))
	}
	for _, c := range result.Cases {
		labels := labelsOf(c.Group)
		if result.By != "" {
			labels += label("arm", c.Arm) + label("against", c.Against)
		}
		for _, d := range c.Doubts {
			doubts.set(labels+label("kind", d.Kind)+label("side", d.Side), float64(d.Records))
		}
		fails.set(labels, zeroOrOne(result.Fails(c.Verdict)))
		for _, p := range c.EachPart() {
			if p.Percent != nil {
				ratios.set(labels+label("part", p.Part)+label("metric", p.Metric), 1+*p.Percent/100)
			}
		}
	}
	if err := writeGauges(w, failed, counts, when, fails, ratios, doubts); err != nil {
		return err
	}
	return writePrometheus(w, result.New)
}
