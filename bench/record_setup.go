package bench

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"time"

	"epbench/internal/backends"
	"epbench/internal/config"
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

// tuningSettings returns the environment variables that tune libraries. Launchers also keep keys and addresses under
// OMPI_MCA_, so only some of those are included.
func tuningSettings() map[string]string {
	prefixes := []string{
		"UCX_", "NIXL_", "NCCL_", "GLOO_", "TORCH_", "NVSHMEM_", "CUDA_", "MLX5_", "FI_", "MPIR_CVAR_",
		"OMPI_MCA_pml", "OMPI_MCA_btl", "OMPI_MCA_mtl", "EPBENCH_SIMD", "B12X_ROCE_", "DSV41_ROCE_RING",
	}
	secrets := []string{"PASSWORD", "SECRET", "TOKEN", "_KEY"}
	settings := map[string]string{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) &&
			!slices.ContainsFunc(secrets, func(word string) bool { return strings.Contains(name, word) }) {
			settings[name] = value
		}
	}
	return settings
}
