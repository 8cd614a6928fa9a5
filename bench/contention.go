package bench

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"epbench/internal/figures"
	"epbench/internal/host"
	"epbench/report"
)

// noteLostTime runs work, and records the share of that time in which other processes had the rank's CPU.
func (w *worker) noteLostTime(work func() error) error {
	// The kernel's own work can take a few milliseconds from any short run.
	const leastLost = 30 * time.Millisecond
	var queue interface {
		Lost() time.Duration
		Close()
	}
	switch {
	case w.childPID != 0:
		queue = host.WatchChildQueue(w.childPID)
	case w.stepsInPython():
		// The child has yet to start, and what the rank loses to its own child says nothing of the node.
		return work()
	default:
		queue = host.WatchRunQueue()
	}
	defer queue.Close()
	began := time.Now()
	err := work()
	lost := queue.Lost()
	// Ranks that share a CPU with each other are degraded for that already.
	if lost >= leastLost && !w.assignment.Rank.Crowded {
		own := &w.summary.Rank
		own.LostShare = max(own.LostShare, min(1, lost.Seconds()/time.Since(began).Seconds()))
	}
	return err
}

// judgeContention marks a record as degraded if any rank lost much of its CPU time, since all the others had to wait
// for it.
func judgeContention(r *report.Record) {
	const mostShare = 1.0 / 3
	worst := slices.MaxFunc(r.Ranks, func(a, b report.Rank) int { return cmp.Compare(a.LostShare, b.LostShare) })
	if worst.LostShare > mostShare {
		r.Degraded = append(r.Degraded, fmt.Sprintf("rank %d (%s) lost %.0f%% %s; give the job exclusive CPUs",
			worst.Rank, worst.Host, 100*worst.LostShare, figures.LostTime))
	}
}
