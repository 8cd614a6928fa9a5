package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

const ringMode = "ring"

var ringColumns = []column{
	caseColumns[0], caseColumns[len(caseColumns)-1],
	{"", "paths", 8, countPaths(func(*Path) bool { return true })},
	{"", "failed", 8, countPaths(func(p *Path) bool { return p.Status != StatusOK })},
	{"latency", "median us", 11, latencyMetric.cell(0.5)},
	{"one way", "median Gbit/s", 15, bandwidthMetric.cell(0.5)},
	{"", "worst Gbit/s", 14, bandwidthMetric.cell(1)},
}

// countPaths counts each once, whatever the number of sizes.
func countPaths(counts func(*Path) bool) func(*Record) any {
	return func(r *Record) any {
		n := 0
		for i := range r.Paths {
			if p := &r.Paths[i]; p.Size == r.Paths[0].Size && counts(p) {
				n++
			}
		}
		return n
	}
}

// ringLines follow the row. The verdicts come last, where a terminal leaves them in sight.
func ringLines(r *Record) (lines []string) {
	if r.Ring == nil {
		return nil
	}
	for _, load := range r.Ring.Loads {
		lines = slices.Concat(lines, []string{""}, ringPathLines(r, load))
	}
	return slices.Concat(lines, []string{""}, counterLines(r.Ports), []string{""}, cableLines(r.Ring))
}

func ringPathLines(r *Record, load RingLoad) []string {
	rows := []string{"from\tdevice\tto\tvia\tp50 us\tp99 us\tone way\ttwo way\tall at once\t"}
	for _, p := range r.Paths {
		if p.Size != load.Size {
			continue
		}
		figures := "-\t-\t-\t-\t-\tFAILED: " + p.Status
		if p.LatencyMicros != nil {
			figures = strings.Join([]string{
				short(p.LatencyMicros.P50), short(p.LatencyMicros.P99),
				short(p.GbitPerSecond), short(p.TwoWayGbitPerSecond), short(p.AllAtOnceGbitPerSecond), "",
			}, "\t")
		}
		if p.Outlier != "" {
			figures += "SLOW: " + p.Outlier
		}
		rows = append(rows, strings.Join([]string{r.Ranks[p.From].Host, p.Device, r.Ranks[p.To].Host, cmp.Or(p.Via, "-"), figures}, "\t"))
	}
	total := fmt.Sprintf("  all at once %s Gbit/s in all; ", short(load.AllAtOnceGbitPerSecond))
	if s := load.AllReduceMicros; s != nil {
		total += fmt.Sprintf("all-reduce pattern p50 %s us, p99 %s us", short(s.P50), short(s.P99))
	} else {
		total += "no all-reduce pattern, which needs every path"
	}
	return append(section(fmt.Sprintf("paths at %s: latency, and bandwidth in Gbit/s", spellSize(load.Size)), rows), total)
}

func counterLines(ports []Port) []string {
	rows := []string{"host\tdevice\tsent\treceived\terrors and congestion"}
	for _, port := range ports {
		var moved []string
		for _, counters := range []map[string]uint64{port.Errors, port.Congestion} {
			for _, name := range slices.Sorted(maps.Keys(counters)) {
				moved = append(moved, fmt.Sprintf("%s +%d", name, counters[name]))
			}
		}
		rows = append(rows, strings.Join([]string{
			port.Host, port.Device, humanize.Bytes(port.Sent), humanize.Bytes(port.Received), cmp.Or(strings.Join(moved, ", "), "none"),
		}, "\t"))
	}
	return section("port counters during the run", rows)
}

func cableLines(ring *Ring) []string {
	var rows, messages []string
	for _, cable := range ring.Cables {
		paths, failed := 0, 0
		for _, link := range cable.Links {
			paths, failed = paths+link.Paths, failed+link.Failed
			if link.Message != "" {
				messages = append(messages, link.Message)
			}
		}
		word, first := strings.ToUpper(cable.Verdict), cable.Links[0]
		if cable.Verdict == VerdictOK {
			word = VerdictOK
		}
		rows = append(rows, fmt.Sprintf("%s %s\t%s %s\t%s\t%d of the %d paths across it work", cable.From, first.FromPort, cable.To, first.ToPort, word, paths-failed, paths))
	}
	for _, relay := range ring.Relays {
		messages = append(messages, relay.Message)
	}
	return append(section("cables, clockwise", rows), messages...)
}

// section aligns rows of cells that tabs separate, and indents them under a title.
func section(title string, rows []string) []string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(w, row)
	}
	_ = w.Flush() // a Builder takes all
	lines := []string{title}
	for line := range strings.Lines(text.String()) {
		lines = append(lines, "  "+strings.TrimRight(line, " \n"))
	}
	return lines
}
