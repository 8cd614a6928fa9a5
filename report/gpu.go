package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

func gpuLine(r *Record) string {
	line := "device " + r.Config.Device
	if r.System.Emulated {
		line += " (emulated)"
	}
	models := distinctOfGPUs(r, func(g *GPU) string { return g.Model })
	return strings.TrimSuffix(line+": "+strings.Join(models, "; "), ": ")
}

// driverLines also explain the marks in the lines of the ranks, which follow.
func driverLines(r *Record) []string {
	drivers := distinctOfGPUs(r, func(g *GPU) string { return cmp.Or(g.Driver, "unknown") })
	if drivers == nil {
		return nil
	}
	line := "GPU driver " + strings.Join(drivers, ", ")
	descriptions := distinctOfGPUs(r, func(g *GPU) string { return describeGPUs([]*GPU{g}, true) })
	if strings.Contains(strings.Join(descriptions, ""), "?") {
		line += "; ? marks what NVML cannot tell"
	}
	return []string{line}
}

func distinctOfGPUs(r *Record, fact func(*GPU) string) (values []string) {
	for _, rank := range r.Ranks {
		if rank.GPUInfo != nil {
			values = append(values, fact(rank.GPUInfo))
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// describeGPUs is for GPUs of the same health.
func describeGPUs(gpus []*GPU, withClocks bool) string {
	if !withClocks {
		return gpus[0].health()
	}
	return fmt.Sprintf(", SM %s/%s MHz, memory %s MHz%s",
		clockRange(gpus, func(g *GPU) *int { return g.SMClockMHz }),
		clockRange(gpus, func(g *GPU) *int { return g.MaxSMClockMHz }),
		clockRange(gpus, func(g *GPU) *int { return g.MemoryClockMHz }), gpus[0].health())
}

// clockRange gives the lowest and the highest of a clock, as "1890-1935".
func clockRange(gpus []*GPU, clock func(*GPU) *int) string {
	var values []int
	for _, g := range gpus {
		if clock(g) == nil {
			return "?"
		}
		values = append(values, *clock(g))
	}
	lowest, highest := slices.Min(values), slices.Max(values)
	if lowest == highest {
		return fmt.Sprint(lowest)
	}
	return fmt.Sprintf("%d-%d", lowest, highest)
}

func (g *GPU) health() (text string) {
	if g.NVLinkDomain != "" {
		text = ", NVLink domain " + g.NVLinkDomain
	}
	throttling := "?"
	if g.Throttled != nil {
		throttling = cmp.Or(strings.Join(g.ThrottleReasons, "+"), "none")
	}
	return text + fmt.Sprintf(", throttling %s, ECC errors %s+%s", throttling, known(g.CorrectedECC), known(g.UncorrectedECC))
}

func known[T any](value *T) string {
	if value == nil {
		return "?"
	}
	return fmt.Sprint(*value)
}

// kernelLines show each kernel on the rank where it had the least bandwidth.
func kernelLines(r *Record) (lines []string) {
	if r.Status != StatusOK {
		return nil
	}
	var names []string
	slowest, owner := map[string]Kernel{}, map[string]int{}
	for _, rank := range r.Ranks {
		for _, k := range rank.Kernels {
			before, seen := slowest[k.Name]
			if !seen {
				names = append(names, k.Name)
			}
			if !seen || k.GBPerSecond < before.GBPerSecond {
				slowest[k.Name], owner[k.Name] = k, rank.Rank
			}
		}
	}
	for _, name := range names {
		k := slowest[name]
		line := fmt.Sprintf("%s kernel on rank %d: %.1f us, %.1f GB/s", name, owner[name], k.Micros, k.GBPerSecond)
		if k.CopyGBPerSecond > 0 {
			line += fmt.Sprintf(", %.0f%% of a device-to-device copy's %.1f GB/s", 100*k.GBPerSecond/k.CopyGBPerSecond, k.CopyGBPerSecond)
		}
		lines = append(lines, line)
	}
	return lines
}
