package bench

import (
	"fmt"
	"maps"
	"slices"

	"epbench/internal/host"
)

// A seat is where one rank runs.
type seat struct {
	Task    int
	CPUs    []int
	Crowded bool // ranks outnumber the CPUs there
}

// shareCPUs seats the ranks of one machine, and says if they do not fit.
func (p *plan) shareCPUs(ranks []int) {
	allowed, cores, coreOf := make([][]int, len(ranks)), make([][]int, len(ranks)), map[int]int{}
	for i, rank := range ranks {
		s := p.siteOf(rank)
		allowed[i], cores[i] = s.CPUs, slices.Compact(slices.Sorted(maps.Values(s.Cores)))
		maps.Copy(coreOf, s.Cores)
	}
	seated := host.Seats(allowed)
	for i, share := range host.ShareCPUs(allowed, coreOf) {
		p.seats[ranks[i]].CPUs, p.seats[ranks[i]].Crowded = share, seated < len(ranks)
	}

	s := p.siteOf(ranks[0])
	switch {
	case seated < len(ranks):
		p.degrade(fmt.Sprintf("ranks outnumber cores on %s: %d share %d; %s", s.Name, len(ranks), seated, p.moreCPUs()))
	case s.CPUQuota > 0 && s.CPUQuota < float64(len(ranks)):
		p.degrade(fmt.Sprintf("ranks outnumber cores on %s: %d share a cgroup quota of %g; raise the container's CPU limit", s.Name, len(ranks), s.CPUQuota))
	case host.Seats(cores) < len(ranks) && len(p.warnings) < mostNotes:
		p.warn(fmt.Sprintf("ranks on %s run on hyperthreads of the same core", s.Name))
	}
}

// mostNotes keeps a large job from saying the same of every node.
const mostNotes = 4

func (p *plan) degrade(reason string) {
	if len(p.degraded) < mostNotes {
		p.degraded = append(p.degraded, reason)
	}
}

// moreCPUs is the launcher's way to give each rank a core.
func (p *plan) moreCPUs() string {
	switch p.cluster.task.Launch.Name {
	case "slurm":
		return fmt.Sprintf("ask srun for --cpus-per-task=%d or more", slices.Max(p.ranksByTask))
	case "none":
		return "lower --num-processes, or allow more CPUs"
	}
	return "run fewer ranks, or loosen the launcher's --bind-to"
}
