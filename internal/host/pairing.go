package host

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Pairing says which NICs a rank should use.
type Pairing struct {
	// NICs has at least one name, spelled as by NIC.ID.
	NICs []string `json:"nics"`
	// Distance is from the rank's GPU: "same switch", "same host bridge", "same
	// NUMA node" or "elsewhere"; else "no GPU", or "unknown" if sysfs lacks it.
	Distance string `json:"distance"`
}

// PairNICs gives each rank of one node the active fabric NICs nearest its GPU.
// Ranks spread evenly over equally near NICs, and take several where there are
// NICs to spare. A rank whose address is "" has no GPU, and may get any.
//
// The fabric is the kind of NIC (driver, link layer and rate) with the most
// bandwidth in all, which leaves out those for management and storage.
func PairNICs(sysfs string, gpuPCIByRank []string) ([]Pairing, error) {
	nics, err := NICs(sysfs)
	if err != nil {
		return nil, err
	}
	return pairAmong(sysfs, nics, gpuPCIByRank)
}

func pairAmong(sysfs string, nics []NIC, gpuPCIByRank []string) ([]Pairing, error) {
	tree := nicTree{usable: fabricNICs(nics)}
	if len(tree.usable) == 0 {
		return nil, noActiveNIC(sysfs, nics)
	}
	for _, nic := range nics {
		tree.nics = append(tree.nics, rdmaPlace(sysfs, nic.Name))
	}
	for _, address := range gpuPCIByRank {
		tree.gpus = append(tree.gpus, locatePCI(sysfs, address))
	}

	pairings := make([]Pairing, len(gpuPCIByRank))
	for rank, share := range spreadNICs(tree.groups()) {
		for _, nic := range share {
			pairings[rank].NICs = append(pairings[rank].NICs, nics[nic].ID())
		}
		switch gpu := tree.gpus[rank]; {
		case gpuPCIByRank[rank] == "":
			pairings[rank].Distance = "no GPU"
		case gpu.address() == "":
			pairings[rank].Distance = "unknown"
		default:
			pairings[rank].Distance = gpu.nearness(tree.nics[share[0]]).String()
		}
	}
	return pairings, nil
}

func noActiveNIC(sysfs string, nics []NIC) error {
	if len(nics) == 0 {
		return fmt.Errorf("no RDMA device in %s; load the NIC's RDMA driver, or run without --discover-nics", rdmaClass(sysfs))
	}
	states := make([]string, len(nics))
	for i, nic := range nics {
		states[i] = nic.ID() + " is " + cmp.Or(nic.State, "unreadable")
	}
	return fmt.Errorf("no RDMA port is active (%s); check the cables, the links and the subnet manager", strings.Join(states, ", "))
}

// Fabric returns the active ports that carry traffic between GPUs, as PairNICs tells them.
func Fabric(nics []NIC) (fabric []NIC) {
	for _, i := range fabricNICs(nics) {
		fabric = append(fabric, nics[i])
	}
	return fabric
}

// fabricNICs returns the indexes of the active NICs of the fabric's kind. Functions
// that share a physical port share its bandwidth, so only the first of them counts.
func fabricNICs(nics []NIC) []int {
	type kind struct {
		driver, linkLayer string
		rate              float64
	}
	members := map[kind][]int{}
	var kinds []kind
	hardware := slices.ContainsFunc(nics, func(n NIC) bool { return n.Active() && !n.Software() })
	counted := map[string]bool{}
	for i, nic := range nics {
		physicalPort := fmt.Sprint(cmp.Or(nic.PhysicalFunction, nic.PCI, nic.Name), "/", nic.Port)
		// A software device claims the rate of the netdev under it.
		if !nic.Active() || nic.Software() && hardware || counted[physicalPort] {
			continue
		}
		counted[physicalPort] = true
		k := kind{nic.Driver, nic.LinkLayer, nic.Rate}
		members[k] = append(members[k], i)
		kinds = append(kinds, k)
	}
	if len(kinds) == 0 {
		return nil
	}
	bandwidth := func(k kind) float64 { return k.rate * float64(len(members[k])) }
	return members[slices.MaxFunc(kinds, func(a, b kind) int {
		// If InfiniBand and Ethernet tie, Ethernet is taken to be the front-end network. It sorts first.
		return cmp.Or(cmp.Compare(bandwidth(a), bandwidth(b)), cmp.Compare(a.rate, b.rate), cmp.Compare(a.linkLayer, b.linkLayer))
	})]
}

// A nicTree places one node's NICs and its ranks' GPUs.
type nicTree struct {
	gpus   []pciPlace // by rank
	nics   []pciPlace
	usable []int // indexes into nics
}

// nearest returns the usable NICs that are nearest a GPU.
func (t nicTree) nearest(gpu pciPlace) []int {
	best := pciElsewhere
	for _, nic := range t.usable {
		best = max(best, gpu.nearness(t.nics[nic]))
	}
	nearest := slices.DeleteFunc(slices.Clone(t.usable), func(nic int) bool { return gpu.nearness(t.nics[nic]) < best })

	// A GPU whose own NIC is down shares another GPU's. An unused NIC that is equally near probably leads
	// to the storage network.
	if best < pciSameSwitch && gpu.sharesSwitch(t.nics) {
		borrowed := slices.DeleteFunc(slices.Clone(nearest), func(nic int) bool { return !t.nics[nic].sharesSwitch(t.gpus) })
		if len(borrowed) > 0 {
			return borrowed
		}
	}
	return nearest
}

func (p pciPlace) sharesSwitch(others []pciPlace) bool {
	return slices.ContainsFunc(others, func(q pciPlace) bool { return p.nearness(q) >= pciSameSwitch })
}

// groups gathers the ranks that have the same nearest NICs. It takes them in
// order of PCI address, so that a GPU is on the same rail on every node however
// the ranks are numbered.
func (t nicTree) groups() []*nicGroup {
	ranks := make([]int, len(t.gpus))
	for rank := range ranks {
		ranks[rank] = rank
	}
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(t.gpus[a].address(), t.gpus[b].address()) })

	var groups []*nicGroup
	for _, rank := range ranks {
		nearest := t.nearest(t.gpus[rank])
		at := slices.IndexFunc(groups, func(g *nicGroup) bool { return slices.Equal(g.nearest, nearest) })
		if at < 0 {
			at = len(groups)
			groups = append(groups, &nicGroup{nearest: nearest})
		}
		groups[at].ranks = append(groups[at].ranks, rank)
	}
	return groups
}
