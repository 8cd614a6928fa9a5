package placement

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/ringbench"
)

// PlaceRing is Place for the ring mode. That has one transport and one rank a node,
// and a port that is down is a finding, not a reason to refuse.
func (c *Cluster) PlaceRing(r Request) (*Placement, error) {
	p := c.Unplaced(r)
	if err := cmp.Or(c.nicProblem, p.chooseEngine(), p.checkRingFlags()); err != nil {
		// The record of the refusal still gives the ranks and the shape, if they can be settled.
		_ = p.placeRanks(r.Case.Device, r.Case.NumProcesses)
		return p, refusal{err}
	}
	if err := p.placeRanks(config.DeviceCPU, 1); err != nil {
		return p, refusal{err}
	}
	p.Resolved.Fabric = config.FabricRing
	p.Resolved.Paths = backends.Paths{Between: backends.Verbs}
	p.settleVerbs()
	if err := p.layOutRing(); err != nil {
		return p, refusal{err}
	}
	return p, nil
}

func (p *Placement) checkRingFlags() error {
	c, asked := p.Cluster, p.Asked
	for _, node := range c.Tasks {
		if len(node.NICs) == 0 {
			return fmt.Errorf("--mode=ring: %s has no RDMA device; load its NIC's RDMA driver, such as mlx5_ib", node.Name)
		}
	}
	switch {
	case c.Nodes < 2 || len(c.Tasks) != c.Nodes || asked.NumProcesses > 1:
		return fmt.Errorf("--mode=ring needs one task with one rank on each of two or more nodes, not %d on %d; try mpirun --host a,b or srun --ntasks-per-node=1",
			len(c.Tasks)*max(asked.NumProcesses, 1), c.Nodes)
	case asked.Transport != config.Auto && asked.Transport != backends.Verbs || asked.Fabric == config.FabricSwitched:
		return errors.New("--mode=ring runs only over verbs on a ring; --mode=pairs times any transport and fabric")
	case asked.Device == config.DeviceCUDA:
		return errors.New("--mode=ring writes from host memory, so it cannot be used with --device=cuda")
	case asked.NICs != nil || asked.Mask != nil:
		return errors.New("--mode=ring times every cabled port of every node, so it cannot be used with --nic or --mask")
	}
	return nil
}

func (p *Placement) layOutRing() error {
	asked := p.Asked
	if asked.Verify == config.VerifyEach {
		p.warn("--verify=each is --verify=ends in --mode=ring, which checks what every loop delivered")
	}
	setup := &ringbench.Setup{
		Hops: asked.Hops, Sizes: p.Resolved.Sizes, Warmup: asked.Warmup, Iters: asked.Iters, Seed: asked.Seed,
		Verify: asked.Verify != config.VerifyOff, Timeout: asked.Timeout, Emulated: p.SoftRDMA,
	}
	setup.Inventory, setup.Envs = p.Cluster.ringInventory()
	layout, err := setup.Lay()
	if err != nil {
		return fmt.Errorf("--mode=ring: %w", err)
	}
	for rank := range p.Ranks {
		if node, need := p.Node(rank), layout.Footprint(rank); need > node.Memory {
			return fmt.Errorf("--mode=ring needs %s of memory on %s, which has %s %s; lower --sizes",
				humanize.Bytes(uint64(need)), node.Name, humanize.Bytes(uint64(node.Memory)), node.MemoryLimit)
		}
	}
	p.Resolved.Ring = setup
	p.Resolved.RingPaths = ringPaths(layout.Plan)
	for _, warning := range layout.Plan.Warnings {
		p.warn(warning)
	}
	if layout.LeftOut > 0 {
		p.warn(fmt.Sprintf("--hops=%d leaves out %d paths, and so the all-reduce pattern", asked.Hops, layout.LeftOut))
	}
	return nil
}
