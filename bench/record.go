package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/job"
	"epbench/internal/version"
	"epbench/report"
)

// newRecord holds all that is known before the ranks start.
func (p *plan) newRecord() *report.Record {
	task := p.cluster.task
	r := &report.Record{
		Schema: report.Schema, Mode: p.Mode, Status: report.StatusOK,
		Time: time.Now().UTC().Truncate(time.Millisecond), Version: version.Number, Commit: version.Commit(), Command: os.Args,
		Config: p.resolved(),
		World: report.World{
			Ranks: len(p.seats), Nodes: p.cluster.nodes, Tasks: task.Count,
			Launcher: task.Launch.Name, Join: task.JoinedBy, WhyNoMPI: task.WhyNoMPI, SlurmJob: os.Getenv("SLURM_JOB_ID"),
		},
		System: report.System{
			CPU:      strings.Join(p.cluster.distinct(func(s site) string { return s.CPUModel }), "+"),
			Emulated: p.emulated || p.softRDMA, NIXLBackend: string(p.Backend), NIXLEvidence: p.backendEvidence,
			Staged: p.Paths.Staged, WhyStaged: p.Paths.WhyStaged, GPUDirect: p.gpuDirectInUse(),
			InsideNode: p.Paths.Inside, BetweenNodes: p.Paths.Between, Initiator: "host",
			Libraries: map[string]report.Library{}, Settings: tuningSettings(),
		},
		Degraded: append([]string{}, p.degraded...),
		Warnings: append([]string{}, p.warnings...),
	}
	if p.Device == config.DeviceCPU {
		r.System.SIMD = strings.Join(p.cluster.distinct(func(s site) string { return s.SIMD }), "+")
	}
	if task.World != nil {
		r.System.Libraries["mpi"] = report.Library{Path: task.World.Library().Path, Version: task.World.Library().Version}
	}
	for rank, seat := range p.seats {
		r.Ranks = append(r.Ranks, report.Rank{Rank: rank, Host: p.siteOf(rank).Name, GPU: seat.GPU.UUID, CPUs: job.Ranges(seat.CPUs)})
	}
	return r
}

func (p *plan) resolved() report.Config {
	c := report.Config{
		Tokens: slices.Max(p.Work.Tokens), Hidden: p.Hidden, TopK: p.TopK, Experts: p.Work.Experts,
		DType: device.DTypeNames[p.DType], Protocol: p.Protocol, Mask: p.Mask, Drop: p.Drop,
		Device: p.Device, Transport: strings.Join(p.Paths.Names(), "+"),
		Warmup: p.Warmup, Iters: p.Iters, Sync: p.Sync, Verify: p.Verify, Cache: p.Cache, Seed: p.Seed, Inject: p.Inject.String(),
		NVLinkBackend: p.NVLinkBackend, RowsPerWrite: p.RowsPerWrite, UseEtcd: p.UseEtcd, DiscoverNICs: p.DiscoverNICs, NICs: p.NICs,
		Fabric: p.Fabric,
	}
	p.describeWork(&c)
	if p.Mode == config.ModeRing {
		c.Sizes, c.Hops = p.Sizes, p.Hops
	}
	if p.Mode == config.ModePairs {
		c.Sizes = p.Sizes
	}
	if p.Mode == config.ModeControl {
		c.Test, c.Rounds = p.Test, p.Rounds
	}
	if p.Mode == config.ModeElastic {
		c.Plan = p.Plan.String()
	}
	if slices.Min(p.Work.Tokens) != c.Tokens {
		c.TokensByRank = p.Work.Tokens
	}
	if p.LinesUp() {
		c.Sync = config.SyncBarrier
	}
	if c.Transport == "" { // a lone rank, with no use for MPI
		c.Transport = p.Transport
	}
	return c
}

// fill adds what the ranks reported.
func (p *plan) fill(r *report.Record, results job.Results) error {
	summaries := make([]summary, len(results.Summaries))
	warnings := make([][]string, len(summaries))
	for rank, encoded := range results.Summaries {
		s, seated := &summaries[rank], r.Ranks[rank]
		if err := json.Unmarshal(encoded, s); err != nil {
			return err
		}
		s.Rank.Rank, s.Rank.Host, s.Rank.GPU, s.Rank.CPUs = rank, seated.Host, seated.GPU, seated.CPUs
		r.Ranks[rank], warnings[rank] = s.Rank, slices.Concat(s.Warnings, s.Verbs.Warnings)
	}
	r.Warnings = append(r.Warnings, mergeWarnings(warnings)...)
	noteLibraries(r, summaries[0])
	judge(r, summaries)
	if err := modeNamed(p.Mode).fill(p, r, summaries, results.Slowest); err != nil {
		return err
	}
	p.judgeNetwork(r, summaries)
	return nil
}

func noteLibraries(r *report.Record, s summary) {
	r.System.Settings = s.Settings
	for name, library := range s.Libraries {
		r.System.Libraries[name] = report.Library{Path: library.Path, Version: library.Version}
	}
}

// mergeWarnings gives each text once, with the ranks that gave it unless all did.
func mergeWarnings(byRank [][]string) (merged []string) {
	var texts []string
	ranks := map[string][]int{}
	for rank, warnings := range byRank {
		for _, text := range warnings {
			if ranks[text] = append(ranks[text], rank); len(ranks[text]) == 1 {
				texts = append(texts, text)
			}
		}
	}
	for _, text := range texts {
		if len(ranks[text]) < len(byRank) {
			text = fmt.Sprintf("rank %s: %s", job.Ranges(ranks[text]), text)
		}
		merged = append(merged, text)
	}
	return merged
}

// judge counts the checks. One wrong row spoils results on other ranks later,
// so the error is from the rank that saw trouble first.
func judge(r *report.Record, summaries []summary) {
	first := -1
	for rank, s := range summaries {
		r.Verified.Checked += s.Tally.Checked
		r.Verified.Wrong += s.Tally.Wrong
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
