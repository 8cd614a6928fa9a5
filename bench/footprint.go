package bench

import (
	"slices"

	"epbench/internal/config"
	"epbench/internal/workload"
)

// diagnosisBytes estimates the device's memory that the bare transfer takes: a
// window to send from and one to receive into, each as large as its larger half.
func (p *plan) diagnosisBytes(flow workload.Flow) float64 {
	if p.NoDiagnosis || !slices.Contains([]string{config.ModeDispatch, config.ModeCombine, config.ModeE2E}, p.Mode) {
		return 0
	}
	const bytesPerChannel = 2
	return 2 * min(flow.OffRank*float64(bytesPerChannel*p.Work.Hidden), bareRoom)
}

// excerptBytes estimates the host's memory for a rank's part of a trace: its own
// picks, and those that other ranks send it. Its task keeps a copy.
func (p *plan) excerptBytes(rank int, flow workload.Flow) float64 {
	if p.Work.Replay.Starts == nil {
		return 0
	}
	const bytesPerPick, copies = 8, 2
	picks := max(float64(p.Work.Tokens[rank]*p.Work.TopK), flow.In+flow.OffRank)
	return picks * float64(p.Work.PoolSize()) * bytesPerPick * copies
}
