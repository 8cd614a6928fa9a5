package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/lists"
	"epbench/internal/network"
	"epbench/internal/placement"
	"epbench/internal/ranges"
	"epbench/internal/version"
	"epbench/internal/workload"
	"epbench/report"
)

// newRecord returns a record of everything that is known before the ranks start.
func (m *measurement) newRecord() *report.Record {
	p := m.placement
	task := p.Cluster.Task
	r := &report.Record{
		Schema: report.Schema, Mode: p.Asked.Mode, Status: report.StatusOK,
		Time: time.Now().UTC().Truncate(time.Millisecond), Version: version.Number, Commit: version.Commit(), Command: os.Args,
		Config: m.describeCase(),
		World: report.World{
			Ranks: len(p.Ranks), Nodes: p.Cluster.Nodes, Tasks: task.Count,
			Launcher: task.Launch.Name, Join: task.JoinedBy, WhyNoMPI: task.WhyNoMPI, SlurmJob: os.Getenv("SLURM_JOB_ID"),
		},
		System:   describeSystem(p),
		Ranks:    []report.Rank{},
		Degraded: append([]string{}, p.Degraded...),
		Warnings: append(append([]string{}, p.Warnings...), m.mode.warnOfFlags(p)...),
	}
	for rank, place := range p.Ranks {
		r.Ranks = append(r.Ranks, report.Rank{Rank: rank, Host: p.Node(rank).Name, GPU: place.GPU.UUID, CPUs: ranges.Spell(place.CPUs)})
	}
	return r
}

func describeSystem(p *placement.Placement) report.System {
	paths := p.Resolved.Paths
	s := report.System{
		CPU:      strings.Join(p.Cluster.Distinct(func(n placement.Node) string { return n.CPUModel }), "+"),
		Emulated: p.Emulated || p.SoftRDMA, NIXLBackend: string(p.Resolved.Backend), NIXLEvidence: p.BackendEvidence,
		Staged: paths.Staged, WhyStaged: paths.WhyStaged, GPUDirect: p.GPUDirectInUse(),
		InsideNode: paths.Inside, BetweenNodes: paths.Between, Initiator: cmp.Or(p.Engine.Initiator, "host"),
		Libraries: map[string]report.Library{}, Settings: tuningSettings(),
		Prequantised: p.Asked.DType.Format().Prequantised,
	}
	if own := p.Resolved.EnginePaths; !p.Engine.UsesFabric {
		s.InsideNode = own.Inside
		s.BetweenNodes = own.Between
	}
	if p.Resolved.Device == config.DeviceCPU {
		s.SIMD = strings.Join(p.Cluster.Distinct(func(n placement.Node) string { return n.SIMD }), "+")
	}
	if source := p.Asked.Adapter; source != "" && p.Engine.Python != nil {
		s.Libraries["adapter"] = report.Library{Path: p.Engine.Python.Filename, Version: source.String()}
	}
	if world := p.Cluster.Task.World; world != nil {
		s.Libraries["mpi"] = report.Library{Path: world.Library().Path, Version: world.Library().Version}
	}
	return s
}

// describeCase returns the resolved settings, so that equal cases match however their flags were written.
func (m *measurement) describeCase() report.Config {
	p := m.placement
	asked, resolved, work := &p.Asked, &p.Resolved, &p.Resolved.Work
	rule := resolved.Routing
	rule.Groups = workload.Groups{}
	c := report.Config{
		Hidden: work.Hidden, TopK: work.TopK, Experts: work.Unmapped().Experts,
		Model: resolved.Model, Routing: rule.String(), TraceDigest: p.TraceDigest,
		Groups: work.Rule.Groups.Count, GroupsChosen: work.Rule.Groups.Chosen,
		DType: asked.DType.String(), Protocol: asked.Protocol, Mask: asked.Mask, Drop: asked.Drop,
		Warmup: asked.Warmup, Iters: asked.Iters, Sync: syncOf(*asked), Verify: asked.Verify, Cache: asked.Cache,
		Seed: asked.Seed, Inject: asked.Inject.String(), Graph: asked.Graph,
		// A lone rank may have no path at all.
		Device: resolved.Device, Transport: cmp.Or(strings.Join(resolved.Paths.Names(), "+"), asked.Transport),
		NVLinkBackend: resolved.NVLinkBackend, RowsPerWrite: resolved.RowsPerWrite, Fabric: resolved.Fabric,
		UseEtcd: resolved.Etcd != nil, DiscoverNICs: asked.DiscoverNICs, Env: asked.Env.Values(), NICs: asked.NICs, QueuePairs: queuePairsOf(p),
	}
	if asked.Engine != backends.Builtin {
		c.Engine = asked.Engine
		c.EngineOptions = asked.SpellOptions()
		c.Transport = cmp.Or(resolved.EnginePaths.Inside, resolved.EnginePaths.Between, c.Transport)
	}
	if request := asked.MapRequest(); request.Wanted() {
		c.ExpertMap = request.Name
		c.RedundantExperts = cmp.Or(work.Experts-c.Experts, request.Redundant)
		c.ExpertMapGroups = work.Map.Groups
		c.ExpertMapDigest = work.Map.Digest
	}
	if len(work.Tokens) > 0 {
		c.Drop = work.Drop // the model may have set it
		c.Tokens = slices.Max(work.Tokens)
		if slices.Min(work.Tokens) != c.Tokens {
			c.TokensByRank = work.Tokens
		}
	}
	if m.mode.describe != nil {
		m.mode.describe(p, &c)
	}
	return c
}

// queuePairsOf is the value of --queue-pairs that is in effect, or 0.
func queuePairsOf(p *placement.Placement) int {
	if !p.Resolved.Paths.Uses(backends.Verbs) || p.Asked.Mode == config.ModeRing {
		return 0
	}
	return p.Asked.QueuePairs
}

// syncOf is the value of --sync that is in effect.
func syncOf(c config.Case) string {
	if c.LinesUp() {
		return config.SyncBarrier
	}
	return c.Sync
}

// fill decodes what the ranks reported, and adds it to the record.
func (m *measurement) fill(r *report.Record, res *results) error {
	res.summaries = make([]summary, len(res.Summaries))
	warnings := make([][]string, len(res.summaries))
	traffic := make([]network.RankTraffic, len(res.summaries))
	for rank, encoded := range res.Summaries {
		s := &res.summaries[rank]
		if err := json.Unmarshal(encoded, s); err != nil {
			return err
		}
		placed := r.Ranks[rank]
		s.Rank.Rank, s.Rank.Host = rank, placed.Host
		s.Rank.GPU, s.Rank.CPUs = placed.GPU, placed.CPUs
		s.Rank.NICs, s.Rank.NICDistance = s.Network.NICs, s.Network.NICDistance
		r.Ranks[rank] = s.Rank
		warnings[rank] = slices.Concat(s.Network.Warnings, s.Warnings, s.Network.Verbs.Warnings)
		traffic[rank] = s.traffic()
	}
	r.Warnings = append(r.Warnings, mergeWarnings(warnings)...)
	noteLibraries(r, res.summaries[0])
	noteProvenance(r, res.summaries)
	tallyChecks(r, res.summaries)
	if err := m.mode.fill(m.placement, r, *res); err != nil {
		return err
	}
	network.Judge(m.placement, r, traffic)
	// This comes last, because it depends on the NICs' counters.
	r.Limit = limitOf(m.placement, r, res.summaries)
	return nil
}

// detailsOf decodes the part of each summary that is the mode's own.
func detailsOf[T any](summaries []summary) ([]T, error) {
	details := make([]T, len(summaries))
	for rank, s := range summaries {
		if err := json.Unmarshal(s.Detail, &details[rank]); err != nil {
			return nil, err
		}
	}
	return details, nil
}

func noteLibraries(r *report.Record, s summary) {
	r.System.Settings = s.Settings
	r.System.Engine = s.Engine
	for name, library := range s.Libraries {
		r.System.Libraries[name] = report.Library{Path: library.Path, Version: library.Version}
	}
}

// noteProvenance adds what the engines' child processes report. One degraded or emulated rank marks the whole record.
func noteProvenance(r *report.Record, summaries []summary) {
	for _, s := range slices.Backward(summaries) {
		maps.Copy(r.System.Libraries, s.Provenance.Libraries)
		for _, reason := range s.Provenance.Degraded {
			r.Degraded = lists.AppendNew(r.Degraded, reason)
		}
		if s.Provenance.Emulated {
			r.System.Emulated = true
			r.Degraded = lists.AppendNew(r.Degraded, "a stand-in took the place of the library or its device, so the times say nothing of either")
		}
	}
}

// mergeWarnings gives each text once, with the ranks that gave it unless all did.
func mergeWarnings(byRank [][]string) (merged []string) {
	var texts []string
	ranks := map[string][]int{}
	for rank, warnings := range byRank {
		for _, text := range warnings {
			ranks[text] = append(ranks[text], rank)
			if len(ranks[text]) == 1 {
				texts = append(texts, text)
			}
		}
	}
	for _, text := range texts {
		if len(ranks[text]) < len(byRank) {
			text = fmt.Sprintf("rank %s: %s", ranges.Spell(ranks[text]), text)
		}
		merged = append(merged, text)
	}
	return merged
}

// tallyChecks adds up the ranks' checks. One wrong row spoils later results on other ranks, so the error comes from the
// rank that saw wrong data first.
func tallyChecks(r *report.Record, summaries []summary) {
	first := -1
	for rank, s := range summaries {
		r.Verified.Checked += s.Tally.Checked
		r.Verified.Wrong += s.Tally.Wrong
		if s.Tally.Checked > 0 {
			r.Verified.Rule = s.Rule
		}
		if s.Tally.Wrong > 0 && (first < 0 || s.Tally.CleanChecks < summaries[first].Tally.CleanChecks) {
			first = rank
		}
	}
	if first >= 0 {
		r.Status = report.StatusWrong
		r.Error = fmt.Sprintf("rank %d (%s): wrong data in %s (%d of %d elements are wrong)",
			first, r.Ranks[first].Host, summaries[first].Tally.First, r.Verified.Wrong, r.Verified.Checked)
	}
}
