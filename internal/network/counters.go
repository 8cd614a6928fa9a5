package network

import (
	"slices"
	"time"

	"epbench/internal/host"
	"epbench/report"
)

// countersCacheTime is a little longer than the kernel caches hw_counters.
const countersCacheTime = 15 * time.Millisecond

// A PortCount is what a node's RDMA ports carried over some of a run.
type PortCount struct {
	Ports []report.Port
	// Steps is 0 where the traffic was not that of whole steps.
	Steps int
	// Software says that a software RDMA device, such as soft-RoCE, carried some of it.
	Software bool
}

// countsForNode picks the first rank of each node that takes steps. The ring mode counts for itself.
func (e *Endpoint) countsForNode() bool {
	a := e.assignment
	if !a.Resolved.UsesNetwork() || a.Resolved.Ring != nil {
		return false
	}
	for rank := range a.Resolved.NodeOf {
		if a.SharesNode(rank) && !slices.Contains(a.Asked.Mask, rank) {
			return rank == a.Rank.Number
		}
	}
	return false
}

// Count runs work, and records what the node's RDMA ports carried meanwhile. If calls are nested, the
// inner count is kept.
func (e *Endpoint) Count(steps int, work func() error) error {
	if !e.countsForNode() {
		return work()
	}
	nics, _ := host.NICs(e.assignment.Rank.Sysfs) // with an error there is nothing to count
	nics = host.ActivePorts(nics)
	before := e.readCounters(nics)
	began := time.Now()
	if err := work(); err != nil || e.Report.Count != nil {
		return err
	}
	if len(nics) > 0 {
		time.Sleep(countersCacheTime - time.Since(began))
	}
	count := &PortCount{Steps: steps}
	for i, after := range e.readCounters(nics) {
		if moved := after.Since(before[i]); after.CountsBytes() {
			count.Ports = append(count.Ports, report.Port{
				Device: nics[i].ID(), Sent: moved.SentBytes(), Received: moved.ReceivedBytes(),
				Errors: moved.Errors(), Congestion: moved.Congestion(),
			})
			count.Software = count.Software || nics[i].Software() && moved.SentBytes() > 0
		}
	}
	e.Report.Count = count
	return nil
}

func (e *Endpoint) readCounters(nics []host.NIC) (counters []host.Counters) {
	for _, nic := range nics {
		counters = append(counters, host.ReadCounters(e.assignment.Rank.Sysfs, nic))
		_ = e.group.Working() // a job that has failed says so again at the next wait
	}
	return counters
}
