package figures

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"epbench/internal/quantile"
	"epbench/report"
)

// Step names the only part of a record of dispatch and combine.
const Step = "step"

// A Part is one thing that a record timed: its step, or one of its operations,
// paths or phases.
type Part struct {
	Name string
	// Field is where the record keeps its times.
	Field string
	// Micros is nil if there is no figure. Failure may then say why.
	Micros  *report.Summary
	Failure string
	// GBPerSecond is a step's logical bandwidth or a path's, and otherwise 0.
	GBPerSecond float64
	// Path is set if the part is one.
	Path *report.Path
}

var operations = []string{"init", "connect", "disconnect", "reconnect", "destroy"}

// Parts lists what a record timed.
func Parts(r *report.Record) (parts []Part) {
	if r.StepMicros != nil && r.Phases == nil && r.Paths == nil {
		step := Part{Name: Step, Field: "step_us", Micros: r.StepMicros}
		if r.GBPerSecond != nil {
			step.GBPerSecond = r.GBPerSecond.Logical
		}
		parts = append(parts, step)
	}
	for _, name := range slices.SortedFunc(maps.Keys(r.ControlMillis), func(a, b string) int {
		return cmp.Or(slices.Index(operations, a)-slices.Index(operations, b), cmp.Compare(a, b))
	}) {
		if s := r.ControlMillis[name]; s != nil {
			parts = append(parts, Part{Name: name, Field: "control_ms", Micros: &report.Summary{
				Min: s.Min * 1e3, Mean: s.Mean * 1e3, P50: s.P50 * 1e3, P90: s.P90 * 1e3, P99: s.P99 * 1e3, P999: s.P999 * 1e3, Max: s.Max * 1e3,
			}})
		}
	}
	seen := map[string]int{}
	for i, p := range r.Paths {
		part := Part{Name: fmt.Sprintf("%d->%d %s %s", p.From, p.To, p.Device, Size(p.Size)), Field: "latency_us", Path: &r.Paths[i]}
		// Both ways round a ring may start at one device.
		seen[part.Name]++
		if seen[part.Name] > 1 {
			part.Name += fmt.Sprintf(" #%d", seen[part.Name])
		}
		if p.Status == report.StatusOK {
			part.Micros, part.GBPerSecond = p.LatencyMicros, p.GbitPerSecond/8
		} else {
			part.Failure = p.Status
		}
		parts = append(parts, part)
	}
	if r.Ring != nil {
		for _, load := range r.Ring.Loads {
			parts = append(parts, Part{Name: "all-reduce " + Size(load.Size), Field: "all_reduce_us", Micros: load.AllReduceMicros})
		}
	}
	for i, p := range r.Phases {
		parts = append(parts, Part{Name: PhaseName(i), Field: "step_us", Micros: p.StepMicros})
	}
	return parts
}

// PhaseName names the part that is a record's Phases[i].
func PhaseName(i int) string { return "phase " + strconv.Itoa(i) }

// Size spells bytes as --sizes does.
func Size(bytes int64) string {
	for i, suffix := range []string{"G", "M", "K"} {
		if unit := int64(1) << (30 - 10*i); bytes >= unit && bytes%unit == 0 {
			return strconv.FormatInt(bytes/unit, 10) + suffix
		}
	}
	return strconv.FormatInt(bytes, 10) + "B"
}

// A Statistic is one field of a summary.
type Statistic struct {
	Name string
	Of   func(*report.Summary) float64
}

// Statistics are all of a summary's fields, in its order.
var Statistics = []Statistic{
	{"min", func(s *report.Summary) float64 { return s.Min }},
	{"mean", func(s *report.Summary) float64 { return s.Mean }},
	{"p50", func(s *report.Summary) float64 { return s.P50 }},
	{"p90", func(s *report.Summary) float64 { return s.P90 }},
	{"p99", func(s *report.Summary) float64 { return s.P99 }},
	{"p999", func(s *report.Summary) float64 { return s.P999 }},
	{"max", func(s *report.Summary) float64 { return s.Max }},
}

// Typical gives each part of the good records its median figures over them.
// A figure that none of them has is 0.
func Typical(records []*report.Record) (typical []Part) {
	samples := map[string][]Part{}
	good, _ := Split(records)
	for _, r := range good {
		for _, p := range Parts(r) {
			if p.Micros == nil {
				continue
			}
			samples[p.Name] = append(samples[p.Name], p)
			if len(samples[p.Name]) == 1 {
				typical = append(typical, Part{Name: p.Name, Field: p.Field})
			}
		}
	}
	for i := range typical {
		parts := samples[typical[i].Name]
		s := new(report.Summary)
		for j, into := range []*float64{&s.Min, &s.Mean, &s.P50, &s.P90, &s.P99, &s.P999, &s.Max} {
			*into = medianOfKnown(parts, func(p Part) float64 { return Statistics[j].Of(p.Micros) })
		}
		typical[i].Micros, typical[i].GBPerSecond = s, medianOfKnown(parts, func(p Part) float64 { return p.GBPerSecond })
	}
	return typical
}

// medianOfKnown ignores zeros, because a null in a stored record is read as zero.
func medianOfKnown(parts []Part, figure func(Part) float64) float64 {
	var known []float64
	for _, p := range parts {
		if value := figure(p); value > 0 {
			known = append(known, value)
		}
	}
	return quantile.MidMedian(known)
}

// Number has three significant digits, or all of its whole ones.
func Number(x float64) string {
	decimals := 0
	for limit := 99.95; x != 0 && x < limit && decimals < 9; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}

// Time spells microseconds in the unit that suits them.
func Time(micros float64) string {
	switch {
	case micros >= 1e7:
		return Number(micros/1e6) + " s"
	case micros >= 1e4:
		return Number(micros/1e3) + " ms"
	}
	return Number(micros) + " us"
}
