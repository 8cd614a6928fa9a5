package formats

import (
	"cmp"
	"encoding/csv"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"epbench/internal/compare"
	"epbench/internal/config"
	"epbench/internal/figures"
	"epbench/report"
)

// A CSV writes records as they come, under one header that serves every mode.
// A record has a row for its step, or for each operation, path or phase.
type CSV struct {
	w       *csv.Writer
	started bool
}

// NewCSV returns a CSV that writes to w.
func NewCSV(w io.Writer) *CSV { return &CSV{w: csv.NewWriter(w)} }

func writeCSV(w io.Writer, records []*report.Record) error {
	c := NewCSV(w)
	for _, r := range records {
		if err := c.Write(r); err != nil {
			return err
		}
	}
	return nil
}

// Write adds a record's rows.
func (c *CSV) Write(r *report.Record) error {
	parts := figures.Parts(r)
	if parts == nil {
		parts = []figures.Part{{}}
	}
	for _, part := range parts {
		if err := c.put(recordRow(r, part)); err != nil {
			return err
		}
	}
	c.w.Flush()
	return c.w.Error()
}

func (c *CSV) put(r row) error {
	if !c.started {
		c.started = true
		if err := c.w.Write(r.titles); err != nil {
			return err
		}
	}
	return c.w.Write(r.cells)
}

type row struct{ titles, cells []string }

// text keeps a spreadsheet from taking a cell for a formula. That goes for what
// follows a semicolon or a tab too, where some locales would start a cell.
func (r *row) text(title, value string) {
	var cell strings.Builder
	starts := true
	for _, c := range oneLine(value) {
		if starts && strings.ContainsRune("=+-@", c) {
			cell.WriteByte('\'')
		}
		starts = c == ';' || starts && (c == ' ' || c == '"')
		cell.WriteRune(c)
	}
	r.titles, r.cells = append(r.titles, title), append(r.cells, cell.String())
}

func (r *row) number(title string, value float64, known bool) {
	cell := ""
	if known {
		cell = decimal(value)
	}
	r.titles, r.cells = append(r.titles, title), append(r.cells, cell)
}

func (r *row) optional(title string, value *float64) {
	r.number(title, *cmp.Or(value, new(float64)), value != nil)
}

func (r *row) settings(settings []figures.Setting) {
	for _, s := range settings {
		r.text(s.Name, s.Value)
	}
}

// releasedSettings had columns in the first release. Scripts count on the places of
// that release's columns, so every other setting comes after the last of them.
var releasedSettings = strings.Fields(`mode tokens tokens_by_rank hidden topk experts dtype protocol routing drop
	device transport warmup iters sync verify cache seed inject mask fabric nvlink_backend rows_per_write use_etcd
	discover_nics nics model groups groups_chosen trace_digest sizes hops test rounds plan
	ranks nodes nixl_backend cpu gpu emulated degraded`)

// splitByRelease leaves out environment variables, which share one column so that the header never varies.
func splitByRelease(settings []figures.Setting) (released, later []figures.Setting) {
	for _, s := range settings {
		switch {
		case slices.Contains(releasedSettings, s.Name):
			released = append(released, s)
		case !strings.HasPrefix(s.Name, config.EnvPrefix):
			later = append(later, s)
		}
	}
	return released, later
}

// pairs spells a map as "a=1 | b=2".
func pairs(values map[string]string) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		words = append(words, name+"="+values[name])
	}
	return strings.Join(words, " | ")
}

// versions are those of the libraries, the GPU driver and the engine.
func versions(r *report.Record) string {
	found := map[string]string{}
	for name, values := range figures.Values([]*report.Record{r}, figures.Software) {
		if _, isVariable := r.System.Settings[name]; !isVariable {
			found[strings.TrimSuffix(name, " library")] = strings.Join(values, ",")
		}
	}
	return pairs(found)
}

// decimal drops the noise that a change of unit leaves in the last digits.
func decimal(x float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 15, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func recordRow(r *report.Record, part figures.Part) (out row) {
	status := r.Status
	if part.Failure != "" {
		status = report.StatusFailed
	}
	// One dead path fails a record, and says nothing against the others.
	trusted := status == report.StatusOK || r.Paths != nil && status != report.StatusWrong
	out.text("time", r.Time.Format(time.RFC3339))
	out.text("run", r.Run)
	out.text("mode", r.Mode)
	out.text("status", status)
	released, later := splitByRelease(figures.Config(r))
	out.settings(released)
	out.number("ranks", float64(r.World.Ranks), true)
	out.number("nodes", float64(r.World.Nodes), true)
	out.number("repeat", float64(r.Repeat), true)

	out.text("part", part.Name)
	summary := func(title string, s *report.Summary, of func(*report.Summary) float64) {
		micros := of(cmp.Or(s, &report.Summary{}))
		out.number(title, micros, trusted && micros > 0)
	}
	for _, s := range figures.Statistics {
		summary(s.Name+"_us", part.Micros, s.Of)
	}
	summary("dispatch_p50_us", r.DispatchMicros, func(s *report.Summary) float64 { return s.P50 })
	summary("combine_p50_us", r.CombineMicros, func(s *report.Summary) float64 { return s.P50 })
	out.number("gb_per_s", part.GBPerSecond, trusted && part.GBPerSecond > 0)
	isStep := trusted && part.Name == figures.Step
	rate, bytes := cmp.Or(r.GBPerSecond, &report.Traffic{}), cmp.Or(r.Bytes, &report.Traffic{})
	out.number("off_rank_gb_per_s", rate.OffRank, isStep && rate.Logical > 0)
	out.number("off_node_gb_per_s", rate.OffNode, isStep && rate.Logical > 0)
	out.number("logical_bytes", bytes.Logical, isStep && r.Bytes != nil)

	out.number("imbalance", r.Imbalance, r.Imbalance > 0)

	out.number("checked", float64(r.Verified.Checked), true)
	out.number("wrong", float64(r.Verified.Wrong), true)
	out.number("straggler", float64(*cmp.Or(r.Straggler, new(int))), r.Straggler != nil)
	out.text("hosts", strings.Join(figures.Hosts(r), " "))
	out.text("cpu", r.System.CPU)
	out.text("gpu", strings.Join(figures.OfGPUs(r, func(g *report.GPU) string { return g.Model }), "+"))
	out.text("version", r.Version)
	out.text("degraded", strings.Join(r.Degraded, " | "))
	out.text("warnings", strings.Join(r.Warnings, " | "))
	out.text("missed", strings.Join(r.Missed, " | "))
	out.text("error", cmp.Or(part.Failure, r.Error))

	out.settings(later)
	out.text("env", pairs(r.Config.Env))
	out.text("labels", pairs(r.Labels))
	out.text("settings", pairs(r.System.Settings))
	out.text("versions", versions(r))
	out.number("imbalance_without_map", r.ImbalanceWithoutMap, r.ImbalanceWithoutMap > 0)
	out.number("forward_us", r.ForwardMicros, trusted && r.ForwardMicros > 0)

	about := cmp.Or(r.System.Engine, &report.Engine{})
	out.text("engine_library", about.Name)
	out.text("clock", about.Clock)
	out.text("covers", about.Covers)
	out.text("rule", r.Verified.Rule)
	hooks := cmp.Or(r.HookMicros, &report.Hooks{})
	median := func(s *report.Summary) float64 { return s.P50 }
	summary("dispatch_send_p50_us", hooks.DispatchSend, median)
	summary("dispatch_receive_p50_us", hooks.DispatchReceive, median)
	summary("combine_send_p50_us", hooks.CombineSend, median)
	summary("combine_receive_p50_us", hooks.CombineReceive, median)
	out.text("suspects", report.SuspectSentence(r))
	out.text("inconclusive", strings.Join(r.Inconclusive, " | "))

	unstable, limit := cmp.Or(r.Unstable, &report.Unstable{}), cmp.Or(r.Limit, &report.Limit{})
	out.number("unstable_steps", float64(unstable.Steps), isStep && r.Unstable != nil)
	out.number("unstable_share", unstable.Share, isStep && r.Unstable != nil)
	out.number("unstable_rank", float64(*cmp.Or(unstable.Rank, new(int))), isStep && unstable.Rank != nil)
	out.number("limit_us", limit.StepMicros, isStep && r.Limit != nil)
	out.number("limit_share", limit.Share, isStep && r.Limit != nil)
	out.text("limit_by", limit.By)
	return out
}

// WriteComparisonAsCSV writes a row for each case.
func WriteComparisonAsCSV(w io.Writer, result *compare.Result) error {
	file := NewCSV(w)
	for _, c := range result.Cases {
		var out row
		out.text("verdict", string(c.Verdict))
		out.text("case", c.Name)
		out.text("part", c.Part)
		out.text("metric", c.Metric)
		out.text("unit", c.Unit)
		out.number("old", c.Old, c.Old > 0)
		out.number("new", c.New, c.New > 0)
		out.optional("change_percent", c.Percent)
		interval := cmp.Or(c.Interval, &[2]float64{})
		out.number("low_percent", interval[0], c.Interval != nil)
		out.number("high_percent", interval[1], c.Interval != nil)
		out.optional("p", c.P)
		out.number("old_samples", float64(c.OldSamples), true)
		out.number("new_samples", float64(c.NewSamples), true)
		out.number("repeats_needed", float64(c.RepeatsNeeded), c.RepeatsNeeded > 0)
		released, later := splitByRelease(c.Group.Settings)
		out.settings(released)
		out.text("reason", c.Reason)
		out.text("differences", strings.Join(spellEach(c.Differences), " | "))
		out.settings(later)
		out.text("env", pairs(c.Config.Env))
		out.text("labels", figures.About(c.After))
		out.text("doubts", strings.Join(spellEach(c.Doubts), " | "))
		out.text("arm", c.Arm)
		out.text("against", c.Against)
		if err := file.put(out); err != nil {
			return err
		}
	}
	file.w.Flush()
	return file.w.Error()
}
