package bench

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/ringbench"
	"epbench/report"
)

// planRing takes the place of the usual planning. The mode has one transport and
// one rank a node, and a port that is down is a finding, not a reason to refuse.
func (p *plan) planRing() error {
	if err := p.checkRingFlags(); err != nil {
		return err
	}
	p.Device, p.NumProcesses, p.Transport, p.Fabric = config.DeviceCPU, 1, backends.Verbs, config.FabricRing
	p.Paths, p.Sizes = backends.Paths{Between: backends.Verbs}, slices.Compact(slices.Sorted(slices.Values(p.Sizes)))
	if p.Verify == config.VerifyEach {
		p.Verify = config.VerifyEnds
		p.warn("--verify=each is --verify=ends in --mode=ring, which checks what every loop delivered")
	}
	if err := p.seatRanks(); err != nil {
		return err
	}
	p.settleVerbs()

	p.Ring = &ringbench.Setup{
		Hops: p.Hops, Sizes: p.Sizes, Warmup: p.Warmup, Iters: p.Iters, Seed: p.Seed, Verify: p.Verify != config.VerifyOff,
		Timeout: p.Timeout, Emulated: p.softRDMA,
	}
	p.Ring.Inventory, p.Ring.Envs = p.cluster.ringInventory()
	layout, err := p.Ring.Lay()
	if err != nil {
		return fmt.Errorf("--mode=ring: %w", err)
	}
	for rank := range p.seats {
		if s, need := p.siteOf(rank), layout.Footprint(rank); need > s.Memory {
			return fmt.Errorf("--mode=ring needs %s of memory on %s, which has %s %s; lower --sizes", inBytes(float64(need)), s.Name, inBytes(float64(s.Memory)), s.MemoryLimit)
		}
	}
	p.RingPaths = ringPaths(layout.Plan)
	for _, warning := range layout.Plan.Warnings {
		p.warn(warning)
	}
	if layout.LeftOut > 0 {
		p.warn(fmt.Sprintf("--hops=%d leaves out %d paths, and so the all-reduce pattern", p.Hops, layout.LeftOut))
	}
	return nil
}

func (p *plan) checkRingFlags() error {
	c := p.cluster
	for _, s := range c.sites {
		if len(s.NICs) == 0 {
			return fmt.Errorf("--mode=ring: %s has no RDMA device; load its NIC's RDMA driver, such as mlx5_ib", s.Name)
		}
	}
	switch {
	case c.nodes < 2 || len(c.sites) != c.nodes || p.NumProcesses > 1:
		return fmt.Errorf("--mode=ring needs one task with one rank on each of two or more nodes, not %d on %d; try mpirun --host a,b or srun --ntasks-per-node=1",
			len(c.sites)*max(p.NumProcesses, 1), c.nodes)
	case p.Transport != config.Auto && p.Transport != backends.Verbs || p.Fabric == config.FabricSwitched:
		return errors.New("--mode=ring runs only over verbs on a ring; --mode=pairs times any transport and fabric")
	case p.Device == config.DeviceCUDA:
		return errors.New("--mode=ring writes from host memory, so it cannot go with --device=cuda")
	case p.NICs != nil || p.Mask != nil:
		return errors.New("--mode=ring times every cabled port of every node, so it cannot go with --nic or --mask")
	}
	return nil
}

func allReduceSeries(size int) string { return fmt.Sprint("all-reduce ", size) }

func measureRing(w *worker) (series, error) {
	layout, err := w.Ring.Lay()
	if err != nil {
		return nil, err
	}
	fault := newInjector(w.Inject, w.group.Rank())
	local := ringbench.Local{Sysfs: w.seat.Sysfs, Route: w.verbs.Route, GIDIndex: w.verbs.GIDIndex, Delay: fault.delay, Corrupt: fault.pending == config.Corrupt}
	local.Connected = func() { fault.strike(0) }
	outcome, allReduce, err := layout.Measure(w.group, local)
	if err != nil {
		return nil, err
	}
	times := series{}
	for size, steps := range allReduce {
		times[allReduceSeries(size)] = steps
	}
	w.summary.Detail, err = json.Marshal(outcome)
	return times, err
}

func fillRing(p *plan, r *report.Record, summaries []summary, slowest series) error {
	layout, err := p.Ring.Lay()
	outcomes := make([]ringbench.Outcome, len(summaries))
	for rank, s := range summaries {
		err = cmp.Or(err, json.Unmarshal(s.Detail, &outcomes[rank]))
	}
	if err != nil {
		return err
	}
	allReduce := make([][]time.Duration, len(p.Sizes))
	for size := range allReduce {
		allReduce[size] = slowest[allReduceSeries(size)]
	}
	layout.Fill(r, outcomes, allReduce)
	return nil
}
