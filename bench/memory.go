package bench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"epbench/internal/config"
	"epbench/internal/ep"
)

// checkMemory refuses a case that would get the ranks of a machine killed, or
// that a GPU cannot hold.
func (p *plan) checkMemory() error {
	// A real driver's context takes host memory too. The figure is meant to be
	// low, so that it refuses nothing that would run.
	const process, context, bytesPerSample = 8 << 20, 64 << 20, 64
	samples, _ := p.Samples()
	flows := p.Work.Flows(p.NodeOf)
	for _, ranks := range p.ranksByKernel() {
		var onHost float64
		onGPU := map[string]float64{}
		for _, rank := range ranks {
			staged := flows[rank].OffRank
			if p.Paths.MapsInside() {
				staged = flows[rank].OffNode
			}
			buffers, tables := ep.Footprint(p.Work, p.DType, ep.Protocol(p.Protocol), rank, flows[rank].In, staged)
			buffers, tables = buffers+p.diagnosisBytes(flows[rank]), tables+p.excerptBytes(rank, flows[rank])
			if p.Mode == config.ModeElastic && staged > 0 {
				buffers *= p.growthBySpares(rank)
			}
			if p.Mode == config.ModePairs {
				buffers, tables = float64(slices.Max(p.Sizes)), 0
			}
			onHost += tables + process + bytesPerSample*float64(samples)
			if p.Paths.Staged != "" {
				onHost += buffers
			}
			gpu := p.seats[rank].GPU
			if gpu.UUID != "" && !p.emulated {
				onHost += context
			}
			if gpu.UUID == "" && p.Cache == config.CacheCold {
				onHost += float64(p.siteOf(rank).EvictionBytes)
			}
			if gpu.UUID == "" || gpu.Integrated {
				onHost += buffers
			} else if onGPU[gpu.UUID] += buffers; onGPU[gpu.UUID] > float64(gpu.Memory) {
				return tooLarge(onGPU[gpu.UUID], fmt.Sprintf("GPU %d of %s", gpu.Ordinal, p.siteOf(rank).Name), gpu.Memory, "in all")
			}
		}
		if s := p.siteOf(ranks[0]); onHost > float64(s.Memory) {
			err := tooLarge(onHost, s.Name, s.Memory, s.MemoryLimit)
			// Slurm often grants memory by the CPU, and a task of eight ranks may have one.
			if p.cluster.task.Launch.Name == "slurm" && strings.Contains(s.MemoryLimit, "cgroup") {
				err = fmt.Errorf("%w, or ask srun for more with --mem", err)
			}
			return err
		}
	}
	return nil
}

func tooLarge(need float64, where string, has int64, how string) error {
	return fmt.Errorf("this case needs about %s of memory on %s, which has %s %s; lower --tokens, --hidden, --topk or the number of ranks",
		humanize.IBytes(uint64(min(need, 1<<63))), where, humanize.IBytes(uint64(has)), how)
}
