package placement

import (
	"errors"
	"fmt"
	"slices"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/host"
	verbstransport "epbench/internal/transport/verbs"
	"epbench/ring"
)

// ringPlan works out the ring from the nodes' subnets, and follows their peer maps.
func (c *Cluster) ringPlan() (*ring.Plan, error) {
	inventory, envs := c.ringInventory()
	cabled, err := ring.New(inventory)
	if err != nil {
		return nil, noRing{err}
	}
	return cabled.Follow(envs)
}

func (c *Cluster) ringInventory() (ring.Inventory, []ring.Env) {
	inventory, envs := make(ring.Inventory, c.Nodes), make([]ring.Env, c.Nodes)
	for task, node := range slices.Backward(c.Tasks) {
		inventory[c.NodeOf[task]] = ring.Node{Host: node.Name, Ports: node.RingPorts}
		envs[c.NodeOf[task]] = node.RingEnv
	}
	return inventory, envs
}

// noRing is an error in the cabling, which a switched fabric would also give.
type noRing struct{ error }

func (n noRing) Unwrap() error { return n.error }

// chooseFabric resolves --fabric, and on a ring finds the paths between its nodes.
func (p *Placement) chooseFabric() error {
	asker := "--fabric=ring"
	if p.Resolved.Fabric == config.Auto && slices.ContainsFunc(p.Cluster.Tasks, func(node Node) bool { return node.RingEnv.WantsRing() }) {
		p.Resolved.Fabric = config.FabricRing
		asker = "DSV41_ROCE_RING=1"
	}
	p.askedForFabric = p.Resolved.Fabric != config.Auto
	mayUseVerbs := p.Asked.Transport == config.Auto || p.Asked.Transport == backends.Verbs
	if p.Resolved.Fabric == config.FabricSwitched || p.Cluster.Nodes == 1 || !mayUseVerbs || !p.askedForFabric && !p.couldBeRing() {
		p.Resolved.Fabric = config.FabricSwitched
		return nil
	}

	planned, err := p.Cluster.ringPlan()
	if _, uncabled := errors.AsType[noRing](err); uncabled && !p.askedForFabric {
		if !errors.Is(err, ring.ErrNoRing) {
			p.warn(fmt.Sprintf("the fabric is assumed to be switched; if it is a ring, %v", err))
		}
		p.Resolved.Fabric = config.FabricSwitched
		return nil
	}
	switch {
	case err != nil && p.askedForFabric:
		return fmt.Errorf("%s: %w", asker, err)
	case err != nil:
		return err
	case p.Asked.NICs != nil:
		return fmt.Errorf("--nic cannot be used with %s, where the cables or B12X_ROCE_PEER_HCA_MAPS choose the devices", asker)
	}
	p.Resolved.Fabric = config.FabricRing
	p.Resolved.RingPaths = ringPaths(planned)
	p.ringWarnings = planned.Warnings
	// Two servers on two rails have the same subnets as a ring of two.
	if !p.askedForFabric && p.Cluster.Nodes == 2 && len(planned.Cables) == 2 {
		p.ringWarnings = append(p.ringWarnings, "the nodes are treated as a ring of two, whose paths leave half of the links idle; "+
			"--fabric=switched gives each rank its nearest NICs")
	}
	return nil
}

// couldBeRing is false for nodes with more than a ring's two ports in two
// domains. Two of those on rails would pass for a ring, as each subnet has two ports.
func (p *Placement) couldBeRing() bool {
	return p.Asked.NICs == nil && !slices.ContainsFunc(p.Cluster.Tasks, func(node Node) bool {
		active := host.ActivePorts(node.NICs)
		return len(active) > 4 || slices.ContainsFunc(active, func(n host.NIC) bool { return n.LinkLayer != host.Ethernet })
	})
}

// needsVerbs says whether only verbs can route on this fabric. Two nodes are neighbours however they are cabled.
func (p *Placement) needsVerbs() bool {
	return p.Resolved.Fabric == config.FabricRing && (p.askedForFabric || p.Cluster.Nodes > 2)
}

// ringPaths lists the paths from each node to each other. Ranks of one node loop back through a device that the ring
// uses.
func ringPaths(planned *ring.Plan) [][][]verbstransport.Path {
	nodes := len(planned.Hosts)
	paths := make([][][]verbstransport.Path, nodes)
	for from := range paths {
		paths[from] = make([][]verbstransport.Path, nodes)
		for to := range nodes {
			for _, path := range planned.Paths(from, to) {
				paths[from][to] = append(paths[from][to], verbstransport.Path{
					Device: path.From().Device, Addr: path.From().Addr(), FlowLabel: path.FlowLabel(), LinkMTU: path.MTU(), Hops: path.Hops(),
				})
			}
		}
		own := paths[from][(from+1)%nodes][0]
		paths[from][from] = []verbstransport.Path{{Device: own.Device, Addr: own.Addr}}
	}
	return paths
}
