package bench

import (
	"fmt"
	"slices"
	"time"

	"epbench/internal/config"
	"epbench/internal/figures"
	"epbench/report"
)

// A reading is a figure that a limit applies to.
type reading struct {
	name  string
	value float64
}

// missedLimits names, for each limit, the worst figure that misses it. A limit
// with no figure to judge is missed too, or it could never fail.
func missedLimits(c config.Case, r *report.Record) (missed []string) {
	judge := func(flag, side, unit string, limit float64, readings []reading, worse func(a, b float64) bool) {
		if limit == 0 || r.Status != report.StatusOK {
			return
		}
		worst, misses := reading{value: limit}, 0
		for _, one := range readings {
			if worse(one.value, limit) {
				misses++
			}
			if worse(one.value, worst.value) {
				worst = one
			}
		}
		text := fmt.Sprintf("%s is %.6g %s, %s %s=%.6g", worst.name, worst.value, unit, side, flag, limit)
		switch {
		case readings == nil:
			missed = append(missed, fmt.Sprintf("--mode=%s has no figure for %s to judge", r.Mode, flag))
		case misses == 1:
			missed = append(missed, text)
		case misses > 1:
			missed = append(missed, fmt.Sprintf("%s; %d of %d miss it", text, misses, len(readings)))
		}
	}
	judge("--max-p99", "above", "us", float64(c.MaxP99)/float64(time.Microsecond), tailLatencies(r),
		func(a, b float64) bool { return a > b })
	judge("--min-bandwidth", "below", "GB/s", c.MinBandwidth.GBPerSecond, bandwidths(r, c.MinBandwidth.Of),
		func(a, b float64) bool { return a < b })
	return missed
}

// tailLatencies returns the p99 of each judged part, in microseconds.
func tailLatencies(r *report.Record) (readings []reading) {
	for _, part := range judgedParts(r, slices.Min) {
		readings = append(readings, reading{"the p99 of " + describePart(part), part.Micros.P99})
	}
	return readings
}

// bandwidths returns the bandwidth of the step, or of each judged path, in GB/s.
func bandwidths(r *report.Record, of string) (readings []reading) {
	if t := r.GBPerSecond; t != nil {
		value := map[string]float64{config.Logical: t.Logical, config.OffRank: t.OffRank, config.OffNode: t.OffNode}[of]
		readings = append(readings, reading{"the " + of + " bandwidth", value})
	}
	for _, part := range judgedParts(r, slices.Max) {
		if path := part.Path; path != nil && (of != config.OffNode || r.Ranks[path.From].Host != r.Ranks[path.To].Host) {
			readings = append(readings, reading{"the bandwidth of " + describePart(part), part.GBPerSecond})
		}
	}
	return readings
}

// judgedParts keeps the paths of one size, since small messages show latency and large
// ones bandwidth. A ring's all-reduce pattern is no path, and no limit applies to it.
func judgedParts(r *report.Record, chooseSize func([]int64) int64) []figures.Part {
	var size int64
	if len(r.Paths) > 0 {
		size = chooseSize(r.Config.Sizes)
	}
	return slices.DeleteFunc(figures.Parts(r), func(part figures.Part) bool {
		return part.Micros == nil || len(r.Paths) > 0 && (part.Path == nil || part.Path.Size != size)
	})
}

func describePart(part figures.Part) string {
	switch path := part.Path; {
	case path != nil:
		return fmt.Sprintf("%d bytes from rank %d to %d over %s", path.Size, path.From, path.To, path.Device)
	case part.Name == figures.Step:
		return "a step"
	case part.Field == "step_us":
		return "a step in " + part.Name
	}
	return part.Name
}
