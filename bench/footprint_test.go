package bench

import (
	"sort"
	"testing"

	"epbench/internal/config"
)

// leastMemory is the MiB that a node of eight ranks must have for a case to pass.
func leastMemory(t *testing.T, change func(*plan)) int {
	t.Helper()
	node := dgx("n1", "0-223", "0-7")
	for i := range node.Visible {
		node.Visible[i].Integrated = true
	}
	p := seated(t, "slurm", node)
	p.Mode, p.NoDiagnosis = config.ModeE2E, true
	change(p)
	return sort.Search(1<<20, func(mebibytes int) bool {
		p.cluster.sites[0].Memory = int64(mebibytes) << 20
		return p.checkMemory() == nil
	})
}

func TestTheDiagnosisAndATraceCountAsMemory(t *testing.T) {
	// A rank has 1024 picks, and 7 of 8 leave it, to come back as 8 KiB.
	plain := leastMemory(t, func(*plan) {})
	if more := leastMemory(t, func(p *plan) { p.NoDiagnosis = false }) - plain; more < 8*14 || more > 8*16 {
		t.Errorf("the diagnosis adds %d MiB", more)
	}
	plain = leastMemory(t, func(p *plan) { p.Work.Replay.Routings = 1024 })
	if more := leastMemory(t, func(p *plan) { p.Work.Replay.Routings, p.Work.Replay.Starts = 1024, make([]int32, 8) }) - plain; more < 8*30 || more > 8*36 {
		t.Errorf("a trace adds %d MiB", more)
	}
}
