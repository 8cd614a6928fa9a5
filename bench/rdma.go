package bench

import (
	"slices"
	"time"

	"epbench/internal/host"
	"epbench/report"
)

// countersLifespan is longer than the kernel keeps a reading of hw_counters for.
const countersLifespan = 15 * time.Millisecond

// A portCount is what a node's RDMA ports carried over some of a run.
type portCount struct {
	Ports []report.Port
	// Steps is 0 where the traffic was not that of whole steps.
	Steps int
	// Software says that a device played by the kernel carried some of it.
	Software bool
}

// countsForNode picks one rank of each node that takes steps.
func (w *worker) countsForNode() bool {
	for rank, node := range w.NodeOf {
		if node == w.NodeOf[w.group.Rank()] && !slices.Contains(w.Mask, rank) {
			return rank == w.group.Rank() && !w.Trial && slices.Max(w.NodeOf) > 0 && w.Ring == nil // which counts for itself
		}
	}
	return false
}

// counted returns work that also notes what the node's RDMA ports carried. Where
// some part of that work is itself counted, the part's count stands.
func (w *worker) counted(steps int, work func() error) func() error {
	if !w.countsForNode() {
		return work
	}
	return func() error {
		nics, _ := host.NICs(w.seat.Sysfs) // then there is nothing to count
		nics = slices.DeleteFunc(nics, func(n host.NIC) bool { return !n.Active() })
		before, began := w.readCounters(nics), time.Now()
		if err := work(); err != nil || w.summary.Count != nil {
			return err
		}
		if len(nics) > 0 {
			time.Sleep(countersLifespan - time.Since(began))
		}
		count := &portCount{Steps: steps}
		for i, after := range w.readCounters(nics) {
			if moved := after.Since(before[i]); after.CountsBytes() {
				count.Ports = append(count.Ports, report.Port{
					Device: nics[i].ID(), Sent: moved.SentBytes(), Received: moved.ReceivedBytes(), Errors: moved.Errors(), Congestion: moved.Congestion(),
				})
				count.Software = count.Software || nics[i].Software() && moved.SentBytes() > 0
			}
		}
		w.summary.Count = count
		return nil
	}
}

func (w *worker) readCounters(nics []host.NIC) (counters []host.Counters) {
	for _, nic := range nics {
		counters = append(counters, host.ReadCounters(w.seat.Sysfs, nic))
		_ = w.group.Working() // a job that has failed says so again at the next wait
	}
	return counters
}
