package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"epbench/internal/lists"
)

// mostRanksListed keeps the header of a large job short. The record has them all.
const mostRanksListed = 16

// Heading is the part of a table's header that holds for any case of a job, with
// the record's warnings.
func Heading(r *Record) string {
	lines := append([]string{titleLine(r)}, jobLines(r)...)
	for _, warning := range r.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	return comment(lines...)
}

func titleLine(r *Record) string {
	return fmt.Sprintf("epbench %s (%s), %s", r.Version, r.Commit, r.Time.Format("2006-01-02 15:04:05 MST"))
}

func jobLines(r *Record) []string {
	lines := []string{worldLine(r), deviceLine(r), pathLine(r)}
	if s := r.System; s.Staged != "" {
		lines = append(lines, fmt.Sprintf("%s is staged through pinned host memory: %s", s.Staged, s.WhyStaged))
	}
	return lines
}

// headerLines say what ran where.
func headerLines(r *Record, withClocks bool) []string {
	s, lines := r.System, jobLines(r)
	if s.GPUDirect != "" {
		lines = append(lines, "the network is given device memory, which the drivers offer to NICs by "+s.GPUDirect)
	}
	if s.NIXLBackend != "" {
		lines = append(lines, nixlLine(r))
	}
	lines = append(lines, verbsLines(r)...)
	lines = append(lines, engineLines(r)...)
	lines = append(append(lines, stepsLine(r)), workloadLines(r.Config)...)
	lines = append(lines, namedLines(r)...)
	for _, name := range slices.Sorted(maps.Keys(s.Libraries)) {
		lines = append(lines, fmt.Sprintf("%s library: %s, %s", name, s.Libraries[name].Version, s.Libraries[name].Path))
	}
	if line := settingsLine(s.Settings); line != "" {
		lines = append(lines, line)
	}
	for _, rank := range r.Ranks[:min(len(r.Ranks), mostRanksListed)] {
		lines = append(lines, rankLine(rank, withClocks))
	}
	if more := len(r.Ranks) - mostRanksListed; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more, which --format=json lists", more))
	}
	return lines
}

func worldLine(r *Record) string {
	w := r.World
	line := fmt.Sprintf("%s in %s on %s, launcher %s", lists.Count(w.Ranks, "rank"), lists.Count(w.Tasks, "task"), lists.Count(w.Nodes, "node"), w.Launcher)
	if w.Tasks > 1 {
		line += ", joined over " + strings.ToUpper(w.Join)
	}
	if w.WhyNoMPI != "" {
		line += " (" + w.WhyNoMPI + ")"
	}
	return line
}

func deviceLine(r *Record) string {
	if r.System.SIMD == "" {
		return gpuLine(r)
	}
	return strings.TrimSuffix(fmt.Sprintf("device %s: %s kernels, %s", r.Config.Device, r.System.SIMD, r.System.CPU), ", ")
}

func pathLine(r *Record) string {
	path := func(name string) string {
		switch {
		case name == "" || r.World.Ranks == 1:
			return "no traffic"
		case name == "shm" && r.Config.Device == "cuda":
			return "shm (CUDA IPC)"
		case name == "nixl":
			return "nixl (" + r.System.NIXLBackend + ")"
		}
		return name
	}
	inside := path(r.System.InsideNode)
	if r.Config.NVLinkBackend == "none" && r.System.InsideNode != "" {
		inside += " over the network"
	}
	return fmt.Sprintf("inside a node: %s; between nodes: %s; the %s starts transfers", inside, path(r.System.BetweenNodes), r.System.Initiator)
}

func nixlLine(r *Record) string {
	route, writes := "the job", writesOf(r, "a write for each peer")
	if r.Config.UseEtcd {
		route = "etcd"
	}
	return fmt.Sprintf("NIXL: %s, metadata through %s, backend %s: %s", writes, route, r.System.NIXLBackend, r.System.NIXLEvidence)
}

func stepsLine(r *Record) string {
	c := r.Config
	line := fmt.Sprintf("%s after %d to warm up, protocol %s, routing %s, drop %g, sync %s, cache %s, verify %s",
		lists.Count(c.Iters, "step"), c.Warmup, c.Protocol, c.Routing, c.Drop, c.Sync, c.Cache, c.Verify)
	if r.Mode == pairsMode || r.Mode == ringMode {
		line = pairsStepsLine(c)
	}
	if c.Test != "" {
		line = fmt.Sprintf("%s after %d to warm up, test %s, verify %s", lists.Count(c.Rounds, "round"), c.Warmup, c.Test, c.Verify)
	}
	if c.Mask != nil {
		line += ", masked ranks " + rankList(c.Mask)
	}
	if c.Inject != "" {
		line += ", inject " + c.Inject
	}
	return line
}

// settingsLine leaves out what epbench sets only to fit libraries into its process.
func settingsLine(settings map[string]string) (line string) {
	plumbing := []string{"UCX_ERROR_SIGNALS", "UCX_DEBUG_SIGNO", "UCX_LOG_FILE", "UCX_MODULE_DIR", "NIXL_ETCD_NAMESPACE"}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if !slices.Contains(plumbing, name) {
			line = cmp.Or(line, "settings:") + " " + name + "=" + settings[name]
		}
	}
	return line
}

func rankLine(rank Rank, withClocks bool) string {
	line := fmt.Sprintf("  rank %2d on %s, CPUs %s", rank.Rank, rank.Host, rank.CPUs)
	if rank.GPU != "" {
		line += ", " + rank.GPU
	}
	if rank.GPUInfo != nil {
		line += rank.GPUInfo.describe(withClocks)
	}
	if rank.NICs != nil {
		line += fmt.Sprintf(", NIC %s (%s)", strings.Join(rank.NICs, " "), rank.NICDistance)
	}
	return line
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
