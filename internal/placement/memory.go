package placement

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"epbench/internal/config"
	"epbench/internal/engine"
	"epbench/internal/workload"
)

// checkMemory refuses a case that would get the ranks of a machine killed, or
// that a GPU cannot hold.
func (p *Placement) checkMemory() error {
	flows := p.Resolved.Work.Flows(p.Resolved.NodeOf)
	for _, ranks := range p.ranksByKernel() {
		var onHost float64
		onGPU := map[string]float64{}
		for _, rank := range ranks {
			need := p.footprint(rank, flows[rank])
			onHost += need.OnHost
			gpu := p.Ranks[rank].GPU
			if gpu.UUID == "" || gpu.Integrated {
				onHost += need.OnDevice
				continue
			}
			onGPU[gpu.UUID] += need.OnDevice
			if onGPU[gpu.UUID] > float64(gpu.Memory) {
				return p.tooLarge(onGPU[gpu.UUID], fmt.Sprintf("GPU %d of %s", gpu.Ordinal, p.Node(rank).Name), gpu.Memory, "in all")
			}
		}
		if node := p.Node(ranks[0]); onHost > float64(node.Memory) {
			err := p.tooLarge(onHost, node.Name, node.Memory, node.MemoryLimit)
			// Slurm often grants memory by the CPU, and a task of eight ranks may have one.
			if p.Cluster.underSrun() && strings.Contains(node.MemoryLimit, "cgroup") {
				err = fmt.Errorf("%w, or ask srun for more with --mem", err)
			}
			return err
		}
	}
	return nil
}

// footprint adds what the mode and the process take to the engine's estimate. The
// figures are meant to be low, so that nothing is refused that would run.
func (p *Placement) footprint(rank int, flow workload.Flow) engine.Footprint {
	const process, driverContext, bytesPerSample = 8 << 20, 64 << 20, 64
	need := p.Engine.Footprint(p.shape(), engine.Flow{Rank: rank, In: flow.In, Unmapped: p.UnmappedPicks(flow)})
	need.OnHost += p.excerptBytes(rank, flow)
	if p.request.Footprint != nil {
		need = p.request.Footprint(p, rank, flow, need)
	}
	samples, _ := p.Asked.Samples()
	need.OnHost += process + bytesPerSample*float64(samples)
	if p.Resolved.Paths.Staged != "" {
		need.OnHost += need.OnDevice
	}
	switch onGPU := p.Ranks[rank].GPU.UUID != ""; {
	case onGPU && !p.Emulated:
		need.OnHost += driverContext
	case !onGPU && p.Asked.Cache == config.CacheCold:
		need.OnHost += float64(p.Node(rank).EvictionBytes)
	}
	return need
}

// UnmappedPicks is how many of a rank's picks go to ranks whose memory it cannot map.
func (p *Placement) UnmappedPicks(flow workload.Flow) float64 {
	if p.Resolved.Paths.MapsInside() {
		return flow.OffNode
	}
	return flow.OffRank
}

// excerptBytes estimates the host's memory for a rank's part of a trace: its own
// picks, and those that other ranks send it. Its task keeps a copy.
func (p *Placement) excerptBytes(rank int, flow workload.Flow) float64 {
	work := p.Resolved.Work
	if work.Replay.Starts == nil {
		return 0
	}
	const bytesPerPick, copies = 8, 2
	picks := max(float64(work.Tokens[rank]*work.TopK), flow.In+flow.OffRank)
	return picks * float64(work.PoolSize()) * bytesPerPick * copies
}

func (p *Placement) tooLarge(need float64, where string, has int64, how string) error {
	flags := "--tokens, --hidden, --topk"
	if p.Asked.Mode == config.ModePairs {
		flags = "--sizes, --window"
	}
	return fmt.Errorf("this case needs about %s of memory on %s, which has %s %s; lower %s or the number of ranks",
		humanize.IBytes(uint64(min(need, 1<<63))), where, humanize.IBytes(uint64(has)), how, flags)
}
