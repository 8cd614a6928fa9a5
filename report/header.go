package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// mostRanksListed keeps the header of a large job short. The record has them all.
const mostRanksListed = 16

// headerLines say what ran where.
func headerLines(r *Record) []string {
	lines := []string{worldLine(r), deviceLine(r), pathLine(r), stepsLine(r)}
	for _, name := range slices.Sorted(maps.Keys(r.System.Libraries)) {
		lines = append(lines, fmt.Sprintf("%s: %s, %s", name, r.System.Libraries[name].Version, r.System.Libraries[name].Path))
	}
	for _, rank := range r.Ranks[:min(len(r.Ranks), mostRanksListed)] {
		lines = append(lines, fmt.Sprintf("  rank %2d on %s, CPUs %s", rank.Rank, rank.Host, rank.CPUs))
	}
	if more := len(r.Ranks) - mostRanksListed; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more, which --format=json lists", more))
	}
	return lines
}

func worldLine(r *Record) string {
	w := r.World
	line := fmt.Sprintf("%s in %s on %s, launcher %s", count(w.Ranks, "rank"), count(w.Tasks, "task"), count(w.Nodes, "node"), w.Launcher)
	if w.Tasks > 1 {
		line += ", joined over " + strings.ToUpper(w.Join)
	}
	return line
}

func deviceLine(r *Record) string {
	return strings.TrimSuffix(fmt.Sprintf("device %s: %s kernels, %s", r.Config.Device, r.System.SIMD, r.System.CPU), ", ")
}

func pathLine(r *Record) string {
	path := func(name string) string {
		if name == "" {
			return "no traffic"
		}
		return name
	}
	return fmt.Sprintf("inside a node: %s; between nodes: %s; the %s starts transfers",
		path(r.System.InsideNode), path(r.System.BetweenNodes), r.System.Initiator)
}

func stepsLine(r *Record) string {
	c := r.Config
	line := fmt.Sprintf("%s after %d to warm up, protocol %s, routing %s, drop %g, sync %s, cache %s, verify %s",
		count(c.Iters, "step"), c.Warmup, c.Protocol, c.Routing, c.Drop, c.Sync, c.Cache, c.Verify)
	if c.Inject != "" {
		line += ", inject " + c.Inject
	}
	return line
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// comment starts each line with "#". Control characters go, so that no name
// from a machine can start a row or drive the terminal.
func comment(lines ...string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString("# " + strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, line) + "\n")
	}
	return text.String()
}
