package compare

import (
	"errors"
	"slices"
	"strings"

	"epbench/internal/figures"
	"epbench/report"
)

const (
	unitMicros = "us"
	unitMillis = "ms"
	unitBytes  = "GB/s"
	unitBits   = "Gbit/s"
)

// isRate says whether more is better.
func isRate(unit string) bool { return unit == unitBytes || unit == unitBits }

// A Metric is a figure, named as in the record. The zero Metric is the median of
// a step, or of each operation, path or phase.
type Metric struct {
	// An empty field stands for whatever the record timed. If only is set, it names the one part to read.
	field, only string
	statistic   string
}

// MetricHelp lists the metrics.
const MetricHelp = "a statistic (min, mean, p50, p90, p99, p999 or max), alone or after step_us., dispatch_us., combine_us., " +
	"latency_us., all_reduce_us., control_ms. or control_ms.OPERATION.; or gb_per_s.logical, gb_per_s.off_rank, gb_per_s.off_node, gbit_per_s or detect_ms"

var summaries = []string{"step_us", "dispatch_us", "combine_us", "latency_us", "all_reduce_us", "control_ms"}

// ParseMetric reads a name from MetricHelp.
func ParseMetric(name string) (Metric, error) {
	words := strings.Split(strings.ToLower(strings.TrimSpace(name)), ".")
	first, last := words[0], words[len(words)-1]
	isStatistic := slices.ContainsFunc(figures.Statistics, func(s figures.Statistic) bool { return s.Name == last })
	switch {
	case len(words) == 1 && isStatistic:
		return Metric{statistic: last}, nil
	case len(words) == 1 && (first == "gbit_per_s" || first == "detect_ms"):
		return Metric{field: first}, nil
	case len(words) == 2 && isStatistic && slices.Contains(summaries, first),
		len(words) == 2 && first == "gb_per_s" && slices.Contains([]string{"logical", "off_rank", "off_node"}, last):
		return Metric{field: first, statistic: last}, nil
	case len(words) == 3 && isStatistic && first == "control_ms":
		return Metric{first, words[1], last}, nil
	}
	return Metric{}, errors.New("must be " + MetricHelp)
}

// In says whether a record has the figure.
func (m Metric) In(r *report.Record) bool { return len(m.read(r)) > 0 }

// A reading is one part's figure in one record.
type reading struct {
	part, metric, unit string
	value              float64
}

// read leaves out figures of 0, which have no logarithm and mean "no traffic".
func (m Metric) read(r *report.Record) (readings []reading) {
	if m == (Metric{}) {
		m.statistic = "p50"
	}
	add := func(part, metric, unit string, value float64) {
		if value > 0 {
			readings = append(readings, reading{part, metric, unit, value})
		}
	}
	name := m.field + "." + m.statistic
	switch m.field {
	case "dispatch_us":
		add(figures.Step, name, unitMicros, m.of(r.DispatchMicros))
	case "combine_us":
		add(figures.Step, name, unitMicros, m.of(r.CombineMicros))
	case "gb_per_s":
		if t := r.GBPerSecond; t != nil {
			add(figures.Step, name, unitBytes, map[string]float64{"logical": t.Logical, "off_rank": t.OffRank, "off_node": t.OffNode}[m.statistic])
		}
	case "detect_ms":
		for i, p := range r.Phases {
			if p.DetectMillis != nil {
				add(figures.PhaseName(i), m.field, unitMillis, *p.DetectMillis)
			}
		}
	default:
		for _, p := range figures.Parts(r) {
			switch {
			case m.field == "gbit_per_s" && p.Field == "latency_us":
				add(p.Name, m.field, unitBits, 8*p.GBPerSecond)
			case m.field != "" && m.field != p.Field || m.only != "" && m.only != p.Name:
			case p.Field == "control_ms":
				add(p.Name, p.Field+"."+p.Name+"."+m.statistic, unitMillis, m.of(p.Micros)/1e3)
			default:
				add(p.Name, p.Field+"."+m.statistic, unitMicros, m.of(p.Micros))
			}
		}
	}
	return readings
}

func (m Metric) of(summary *report.Summary) float64 {
	for _, s := range figures.Statistics {
		if s.Name == m.statistic && summary != nil {
			return s.Of(summary)
		}
	}
	return 0
}
