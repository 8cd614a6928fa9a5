package placement

import (
	"sort"
	"testing"

	"epbench/internal/engine"
	"epbench/internal/workload"
)

// leastMemory is the MiB that a node of eight ranks must have for a case to pass.
func leastMemory(t *testing.T, change func(*Placement)) int {
	t.Helper()
	node := dgx("n1", "0-223", "0-7")
	for i := range node.Visible {
		node.Visible[i].Integrated = true
	}
	p := placed(t, "slurm", node)
	change(p)
	return sort.Search(1<<20, func(mebibytes int) bool {
		p.Cluster.Tasks[0].Memory = int64(mebibytes) << 20
		return p.checkMemory() == nil
	})
}

func TestAModesBuffersAndATraceCountAsMemory(t *testing.T) {
	plain := leastMemory(t, func(*Placement) {})
	withBuffers := func(p *Placement) {
		p.request.Footprint = func(_ *Placement, _ int, _ workload.Flow, need engine.Footprint) engine.Footprint {
			need.OnDevice += 15 << 20
			return need
		}
	}
	if more := leastMemory(t, withBuffers) - plain; more != 8*15 {
		t.Errorf("the mode adds %d MiB", more)
	}
	plain = leastMemory(t, func(p *Placement) { p.Resolved.Work.Replay.Routings = 1024 })
	if more := leastMemory(t, func(p *Placement) {
		p.Resolved.Work.Replay.Routings, p.Resolved.Work.Replay.Starts = 1024, make([]int32, 8)
	}) - plain; more < 8*30 || more > 8*36 {
		t.Errorf("a trace adds %d MiB", more)
	}
}
