package bench

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"epbench/internal/config"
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

// tailLatencies are in microseconds.
func tailLatencies(r *report.Record) (readings []reading) {
	add := func(name string, s *report.Summary, micros float64) {
		if s != nil {
			readings = append(readings, reading{"the p99 of " + name, s.P99 * micros})
		}
	}
	add("a step", r.StepMicros, 1)
	for _, operation := range slices.Sorted(maps.Keys(r.ControlMillis)) {
		add(operation, r.ControlMillis[operation], 1000)
	}
	for i, phase := range r.Phases {
		add(fmt.Sprint("a step in phase ", i), phase.StepMicros, 1)
	}
	for _, path := range pathsOfSize(r.Paths, slices.Min) {
		add(describePath(path), path.LatencyMicros, 1)
	}
	return readings
}

// bandwidths are in GB/s.
func bandwidths(r *report.Record, of string) (readings []reading) {
	if t := r.GBPerSecond; t != nil {
		value := map[string]float64{config.Logical: t.Logical, config.OffRank: t.OffRank, config.OffNode: t.OffNode}[of]
		readings = append(readings, reading{"the " + of + " bandwidth", value})
	}
	for _, path := range pathsOfSize(r.Paths, slices.Max) {
		if of != config.OffNode || r.Ranks[path.From].Host != r.Ranks[path.To].Host {
			readings = append(readings, reading{"the bandwidth of " + describePath(path), path.GbitPerSecond / 8})
		}
	}
	return readings
}

// pathsOfSize keeps one size, since small messages show latency and large ones bandwidth.
func pathsOfSize(paths []report.Path, choose func([]int64) int64) []report.Path {
	if len(paths) == 0 {
		return nil
	}
	sizes := make([]int64, len(paths))
	for i, path := range paths {
		sizes[i] = path.Size
	}
	size := choose(sizes)
	return slices.DeleteFunc(slices.Clone(paths), func(path report.Path) bool { return path.Size != size })
}

func describePath(path report.Path) string {
	return fmt.Sprintf("%d bytes from rank %d to %d over %s", path.Size, path.From, path.To, path.Device)
}
