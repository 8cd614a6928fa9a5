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

// Heading is the part of a table's header that holds for any case of a job, with
// the record's warnings.
func Heading(r *Record) string {
	lines := append([]string{titleLine(r), worldLine(r, true), deviceLine(r), pathLine(r)}, stagingLines(r)...)
	return comment(append(lines, labelled("warning: ", r.Warnings)...)...)
}

// header gives the table's first lines, and notes that they have been written.
func (t *Table) header(r *Record) []string {
	return append([]string{titleLine(r)}, t.newFacts(t.summaryLines(r))...)
}

func titleLine(r *Record) string {
	return fmt.Sprintf("epbench %s (%s), %s", r.Version, r.Commit, r.Time.Format("2006-01-02 15:04:05 MST"))
}

// summaryLines say what runs where, as far as that is the same for every case.
func (t *Table) summaryLines(r *Record) []string {
	shared, _ := t.jobLines(r)
	return append(shared, t.stepsLine(r))
}

// jobLines separates the lines that hold for every case from those that depend on a varying setting.
func (t *Table) jobLines(r *Record) (shared, own []string) {
	add := func(line string, varies bool) {
		if varies {
			own = append(own, line)
		} else {
			shared = append(shared, line)
		}
	}
	add(worldLine(r, !t.varies("ranks")), t.varies("nodes"))
	add(deviceLine(r), t.varies("device"))
	add(pathLine(r), t.varies("ranks", "nodes", "device", "engine", "transport", "nvlink_backend", "nixl_backend"))
	return shared, own
}

// detailLines give the rest of a case's set-up, much of which is known only once its ranks have run.
func (t *Table) detailLines(r *Record) []string {
	_, lines := t.jobLines(r)
	s := r.System
	lines = append(lines, stagingLines(r)...)
	if s.GPUDirect != "" {
		lines = append(lines, "GPUDirect RDMA: NICs reach GPU memory through "+s.GPUDirect)
	}
	if s.NIXLBackend != "" {
		lines = append(lines, nixlLine(r))
	}
	lines = slices.Concat(lines, verbsLines(r), engineLines(r), t.workloadLines(r.Config), t.namedLines(r), driverLines(r))
	for _, name := range slices.Sorted(maps.Keys(s.Libraries)) {
		lines = append(lines, fmt.Sprintf("%s library: %s, %s", name, s.Libraries[name].Version, s.Libraries[name].Path))
	}
	return lists.AppendNew(lines, t.settingsLine(s.Settings))
}

func stagingLines(r *Record) []string {
	if r.System.Staged == "" {
		return nil
	}
	return []string{fmt.Sprintf("%s is staged through pinned host memory: %s", r.System.Staged, r.System.WhyStaged)}
}

func worldLine(r *Record, withRanks bool) string {
	w := r.World
	line := fmt.Sprintf("%s on %s, launcher %s", lists.Count(w.Tasks, "task"), lists.Count(w.Nodes, "node"), w.Launcher)
	if withRanks {
		line = lists.Count(w.Ranks, "rank") + " in " + line
	}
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
	return fmt.Sprintf("inside a node: %s; between nodes: %s; %s-initiated transfers", inside, path(r.System.BetweenNodes), r.System.Initiator)
}

func nixlLine(r *Record) string {
	route, writes := "the job", writesOf(r, "one write per peer")
	if r.Config.UseEtcd {
		route = "etcd"
	}
	return fmt.Sprintf("NIXL: %s, metadata through %s, backend %s: %s", writes, route, r.System.NIXLBackend, r.System.NIXLEvidence)
}

// stepsLine gives the settings that have no column.
func (t *Table) stepsLine(r *Record) string {
	c := r.Config
	var parts []string
	// add leaves out a setting that varies, or that follows from one that does.
	add := func(text string, names ...string) {
		if !t.varies(names...) {
			parts = append(parts, text)
		}
	}
	addIfSet := func(name, value string) {
		if value != "" {
			add(name+" "+value, name)
		}
	}
	count := func(n int, noun, name string) {
		add(lists.Count(n, "timed "+noun), name)
		add(fmt.Sprint("warmup ", c.Warmup), "warmup")
	}
	addIfSet("engine", c.Engine)
	switch {
	case c.Test != "":
		count(c.Rounds, "round", "rounds")
		addIfSet("test", c.Test)
	case r.Mode == pairsMode || r.Mode == ringMode:
		count(c.Iters, "message", "iters")
		addIfSet("sizes", spellSizes(c.Sizes))
	default:
		addIfSet("model", c.Model)
		count(c.Iters, "step", "iters")
		addIfSet("protocol", c.Protocol)
		addIfSet("routing", c.Routing)
		add(fmt.Sprintf("drop %g", c.Drop), "drop", "model")
		addIfSet("sync", c.Sync)
		addIfSet("cache", c.Cache)
	}
	addIfSet("verify", c.Verify)
	if c.Mask != nil {
		add("masked ranks "+rankList(c.Mask), "mask")
	}
	addIfSet("inject", c.Inject)
	return strings.Join(parts, ", ")
}

// settingsLine leaves out the variables that have a column, and those that epbench sets only to fit libraries into its process.
func (t *Table) settingsLine(settings map[string]string) (line string) {
	internal := []string{"UCX_ERROR_SIGNALS", "UCX_DEBUG_SIGNO", "UCX_LOG_FILE", "UCX_MODULE_DIR", "NIXL_ETCD_NAMESPACE"}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if !slices.Contains(internal, name) && !t.varies("env."+name) {
			line = cmp.Or(line, "settings:") + " " + name + "=" + settings[name]
		}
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
