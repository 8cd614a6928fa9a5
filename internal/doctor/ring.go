package doctor

import (
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"epbench/internal/lists"
	"epbench/ring"
)

// checkRing returns the hosts in the order of their cables, if they are a ring or a
// pair. Small switched clusters can look like broken rings, so the cabling rules
// bind only nodes that ask for a ring or are DGX Sparks.
func (c cluster) checkRing() []string {
	asked := slices.ContainsFunc(c, (*survey).asksForRing)
	meant := asked || slices.ContainsFunc(c, (*survey).isSpark)
	if !meant && (len(c) < 3 || slices.ContainsFunc(c, func(s *survey) bool { return !s.hasOnlyRoCE() || len(s.activeNICs()) > 4 })) {
		return nil
	}
	if len(c) == 1 {
		c[0].addf(Info, "ring", "a ring's cables, routes and peer maps cannot be checked from one node; run doctor on all of its nodes at once")
		return nil
	}
	if blind := slices.IndexFunc(c, (*survey).lacksPrefixes); blind >= 0 {
		if meant {
			c[blind].addf(Warning, "ring", "the RoCE ports' netdevs cannot be seen, so the ring is not checked; run the container with --network=host")
		}
		return nil
	}
	var inventory ring.Inventory
	for _, s := range c {
		inventory = append(inventory, ring.Node{Host: s.Host, Ports: s.Ports})
	}
	plan, err := ring.New(inventory)
	switch miscabled := !errors.Is(err, ring.ErrNoRing); {
	case err == nil:
		c.checkPlan(plan, asked)
		return plan.RingOrder()
	case asked || meant && miscabled:
		c.addToNamedNodes(Error, "ring", err.Error())
	case meant && !c.shareSubnet():
		c.addToNamedNodes(Warning, "ring", err.Error())
	case meant || miscabled:
		c.addToNamedNodes(Info, "ring", "the fabric is assumed to be switched; if it should be a ring: "+err.Error())
	}
	return nil
}

func (s *survey) asksForRing() bool { return s.Env.WantsRing() || s.Env.Map != "" || s.Env.Maps != "" }

// isSpark recognises a DGX Spark by the second PCI domain in which its NIC appears. Grace servers may have
// a NIC at that address too, but their GPUs are discrete.
func (s *survey) isSpark() bool {
	discrete := slices.ContainsFunc(s.GPUs, func(g GPU) bool { return !g.Integrated })
	return !discrete && len(s.NICs) <= 4 && slices.ContainsFunc(s.Ports, func(p ring.Port) bool {
		return strings.HasPrefix(p.PCI, "0002:01:00.") || strings.HasPrefix(p.Netdev, "enP2p1s0f")
	})
}

func (s *survey) lacksPrefixes() bool {
	return slices.ContainsFunc(s.Ports, func(p ring.Port) bool { return p.IPv4 != "" && !strings.Contains(p.IPv4, "/") })
}

// shareSubnet says whether any two nodes have addresses in the same subnet.
func (c cluster) shareSubnet() bool {
	owners := map[netip.Prefix]*survey{}
	for _, s := range c {
		for _, port := range s.Ports {
			if prefix, err := netip.ParsePrefix(port.IPv4); err == nil {
				if owner := owners[prefix.Masked()]; owner != nil && owner != s {
					return true
				}
				owners[prefix.Masked()] = s
			}
		}
	}
	return false
}

func (c cluster) checkPlan(plan *ring.Plan, asked bool) {
	envs := make([]ring.Env, len(c))
	for i, s := range c {
		envs[i] = s.Env
		envs[i].GIDIndex = "" // each node has judged its own
	}
	warnings := plan.Warnings
	if asked {
		more, err := plan.Check(envs)
		warnings = slices.Concat(warnings, more)
		c.checkMaps(err)
		if followed, err := plan.Follow(envs); err == nil {
			plan = followed
		}
		c.eachOutlier(func(s *survey) string { return strconv.FormatBool(s.Env.WantsRing()) }, func(s *survey, _, hosts string) {
			s.addf(Error, "peer-maps", "DSV41_ROCE_RING differs from that of %s, so the ends would use different transports; have the launcher pass it to every node", hosts)
		})
	}
	for _, warning := range warnings {
		severity := Warning
		if strings.Contains(warning, " is down at ") { // a ring has no way round
			severity = Error
		}
		c.addToNamedNodes(severity, "ring", warning)
	}
	for from, s := range c {
		for to := range c {
			for _, path := range plan.Paths(from, to) {
				if near, far := path.From(), path.To(); path.Hops() > 1 && !near.Down() && near.Addr().IsValid() && far.Addr().IsValid() {
					s.routes = append(s.routes, route{near.Netdev, far.Host, near.Addr(), far.Addr(), path[0].To.Addr()})
				}
			}
		}
	}
}

func (c cluster) checkMaps(err error) {
	if misfits, ok := errors.AsType[ring.Misfits](err); ok {
		for _, misfit := range misfits {
			c.addToNamedNodes(Error, "peer-maps", ring.Misfits{misfit}.Error())
		}
	} else if err != nil {
		c.addToNamedNodes(Error, "peer-maps", err.Error())
	}
}

// addToNamedNodes adds a finding to the nodes that its message names, or to all if it names none.
func (c cluster) addToNamedNodes(severity, check, message string) {
	words := strings.FieldsFunc(message, func(r rune) bool { return strings.ContainsRune(" ,;:()", r) })
	named := lists.Filter(c, func(s *survey) bool { return slices.Contains(words, s.Host) })
	if len(named) == 0 {
		named = c
	}
	for _, s := range named {
		s.add(Finding{severity, check, message})
	}
}
