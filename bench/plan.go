package bench

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/ep"
	"epbench/internal/workload"
	"epbench/report"
)

// common is what every rank of a case is told.
type common struct {
	config.Case
	Work   workload.Workload
	Paths  backends.Paths
	NodeOf []int // by rank
}

// A plan is a case fitted to a cluster.
type plan struct {
	common
	cluster            *cluster
	ranksByTask        []int
	seats              []seat // by rank
	degraded, warnings []string
}

func (c *cluster) plan(wanted config.Case) (*plan, error) {
	p := &plan{common: common{Case: wanted}, cluster: c}
	p.Device = "cpu"
	perTask := wanted.NumProcesses
	if perTask == 0 {
		perTask = 1
		if c.task.Launch.Name == "none" {
			perTask = 2
		}
	}
	p.ranksByTask = slices.Repeat([]int{perTask}, len(c.sites))

	var err error
	if p.Work, err = wanted.Workload(perTask * len(c.sites)); err != nil {
		return nil, err
	}
	for task, ranks := range p.ranksByTask {
		p.seats = append(p.seats, slices.Repeat([]seat{{Task: task}}, ranks)...)
		p.NodeOf = append(p.NodeOf, slices.Repeat([]int{c.nodeOf[task]}, ranks)...)
	}
	topology := backends.Topology{Ranks: len(p.seats), Tasks: len(c.sites), Nodes: c.nodes, HoldsMPI: c.task.World != nil}
	if p.Paths, p.warnings, err = backends.Choose(wanted.Transport, topology); err != nil {
		return nil, err
	}
	for _, ranks := range p.ranksByKernel() {
		if err := p.checkMemory(ranks); err != nil {
			return nil, err
		}
		p.shareCPUs(ranks)
	}

	p.warn(report.TooFewSamples(p.Iters, "--iters"))
	if p.Inject.Kind == config.Corrupt && p.Verify == config.VerifyOff {
		p.warn("--inject=corrupt proves nothing with --verify=off")
	}
	return p, nil
}

func (p *plan) warn(text string) {
	if text != "" {
		p.warnings = append(p.warnings, text)
	}
}

func (p *plan) siteOf(rank int) *site { return &p.cluster.sites[p.seats[rank].Task] }

// ranksByKernel groups the ranks that draw on the same cores and memory.
func (p *plan) ranksByKernel() (groups [][]int) {
	index := map[string]int{}
	for rank := range p.seats {
		kernel := p.siteOf(rank).Kernel
		if _, known := index[kernel]; !known {
			index[kernel], groups = len(groups), append(groups, nil)
		}
		groups[index[kernel]] = append(groups[index[kernel]], rank)
	}
	return groups
}

// checkMemory refuses a case that would get the ranks of one machine killed.
func (p *plan) checkMemory(ranks []int) error {
	const process, bytesPerStep = 8 << 20, 64
	allTokens, expertsOn := 0, make([]int, p.cluster.nodes)
	for rank, tokens := range p.Work.Tokens {
		_, experts := p.Work.ExpertsOf(rank)
		allTokens += tokens
		expertsOn[p.NodeOf[rank]] += experts
	}
	var need float64
	for _, rank := range ranks {
		_, mapped := p.Work.ExpertsOf(rank)
		if p.Paths.MapsInside() {
			mapped = expertsOn[p.NodeOf[rank]]
		}
		onDevice, onHost := ep.Footprint(p.Work, p.DType, rank, allTokens, mapped)
		need += onDevice + onHost + process + bytesPerStep*float64(p.Iters)
		if p.Cache == config.CacheCold {
			need += float64(p.siteOf(rank).EvictionBytes)
		}
	}
	if s := p.siteOf(ranks[0]); need > float64(s.Memory) {
		return fmt.Errorf("this case needs about %s of memory on %s, which has %s %s; lower --tokens, --hidden, --topk or the number of ranks",
			humanize.IBytes(uint64(min(need, 1<<63))), s.Name, humanize.IBytes(uint64(s.Memory)), s.MemoryLimit)
	}
	return nil
}
