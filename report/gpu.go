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
	var kinds []string
	var legend string
	for _, rank := range r.Ranks {
		if g := rank.GPUInfo; g != nil {
			kinds = append(kinds, g.Model+", driver "+cmp.Or(g.Driver, "unknown"))
			if strings.Contains(g.describe(true), "?") {
				legend = "; ? marks what NVML cannot tell"
			}
		}
	}
	slices.Sort(kinds)
	return strings.TrimSuffix(line+": "+strings.Join(slices.Compact(kinds), "; "), ": ") + legend
}

// describe follows a GPU's UUID in the header.
func (g *GPU) describe(withClocks bool) string {
	text := " at " + g.PCIAddress
	if withClocks {
		text += fmt.Sprintf(", SM %s/%s MHz, memory %s MHz", known(g.SMClockMHz), known(g.MaxSMClockMHz), known(g.MemoryClockMHz))
	}
	if g.NVLinkDomain != "" {
		text += ", NVLink domain " + g.NVLinkDomain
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
