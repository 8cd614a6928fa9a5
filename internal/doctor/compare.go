package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"epbench/internal/lists"
	"epbench/internal/ranges"
)

// A property is something that should be the same on all nodes, such as a driver's version.
type property struct{ name, severity, check, advice string }

// properties returns the node's value of each property. Parts that the node lacks are left out, so that
// only parts of the same kind are compared.
func (s *survey) properties(onRing bool) map[property]string {
	parts := map[property][]string{}
	has := func(p property, value string) {
		if value != "" {
			parts[p] = append(parts[p], value)
		}
	}
	for name, version := range s.Drivers {
		if name != "kernel" {
			name += " driver"
		}
		has(property{"the " + name, Warning, "driver", "install the same version on every node"}, version)
	}
	for name, library := range s.Libraries {
		version := cmp.Or(library.Version, "of no known version")
		if library.Error != "" {
			version = "not usable"
		}
		has(property{"the " + name + " library", Warning, "library", "install the same version on every node, and check the search paths that the launcher passes on"}, version)
	}
	for name, version := range s.engineVersions() {
		has(property{"the " + name + " engine", Warning, "engine", "install the same build everywhere, and check --python"}, version)
	}
	const flash = "flash the same version everywhere"
	models := map[string]int{}
	for _, gpu := range s.GPUs {
		models[gpu.Model]++
		has(property{"the firmware of each " + gpu.Model, Warning, "firmware", flash}, gpu.Firmware)
		has(property{"GPUDirect RDMA", Warning, "gpudirect", "load the same kernel modules everywhere"}, s.gpuDirect())
	}
	gpus := property{"the set of GPUs", Warning, "gpu", "check nvidia-smi -L, and what the job asked for"}
	for model, count := range models {
		has(gpus, fmt.Sprintf("%d × %s", count, model))
	}
	if len(models) == 0 {
		has(gpus, "empty")
	}
	for _, nic := range s.NICs {
		has(property{"the firmware of each " + cmp.Or(nic.Board, nic.Driver, "RDMA") + " NIC", Warning, "firmware", flash}, nic.Firmware)
		if mtu := nic.mtuClass(); !onRing && nic.GID != nil { // a ring's are compared cable by cable
			has(property{"the MTU of " + nic.ID(), Warning, "mtu", "RDMA uses the lower MTU, so make them equal"}, mtu)
		}
		if nic.carriesRoCE() {
			has(property{"the GID index of " + nic.ID(), Info, "gid", "no single index fits all nodes, so leave NCCL_IB_GID_INDEX unset"}, fmt.Sprint(nic.GID.Index))
		}
	}
	properties := map[property]string{}
	for p, values := range parts {
		slices.Sort(values)
		properties[p] = strings.Join(slices.Compact(values), " and ")
	}
	return properties
}

// mtuClass is the same for MTUs that RDMA cannot tell apart, as 9000 and 9216.
func (n NIC) mtuClass() string {
	switch mtu := cmp.Or(n.MTU, n.RDMAMTU); {
	case mtu >= jumbo:
		return fmt.Sprint(jumbo, " or more")
	case mtu > 0:
		return fmt.Sprint(mtu)
	}
	return ""
}

// compare adds a finding to each node on which a property differs from its most common value.
func (c cluster) compare(onRing bool) {
	values := map[property]map[*survey]string{}
	for _, s := range c {
		for p, value := range s.properties(onRing) {
			if values[p] == nil {
				values[p] = map[*survey]string{}
			}
			values[p][s] = value
		}
	}
	for _, p := range slices.SortedFunc(maps.Keys(values), func(a, b property) int { return cmp.Compare(a.name, b.name) }) {
		c.eachOutlier(func(s *survey) string { return values[p][s] }, func(s *survey, usual, hosts string) {
			s.addf(p.severity, p.check, "%s is %s here but %s on %s; %s", p.name, values[p][s], usual, hosts, p.advice)
		})
	}
}

func (c cluster) compareBackends() {
	c.eachOutlier(func(s *survey) string { return string(s.NIXLBackend) }, func(s *survey, usual, hosts string) {
		s.addf(Error, "nixl-backend", "NIXL's backend is %s here but %s on %s, and different backends cannot connect; run on nodes with the same NICs, or set --nixl-backend",
			s.NIXLBackend, usual, hosts)
	})
}

// eachOutlier visits the nodes whose value differs from the most common one. It ignores empty values.
func (c cluster) eachOutlier(value func(*survey) string, visit func(s *survey, usual, hosts string)) {
	groups := largestGroupsFirst(lists.Filter(c, func(s *survey) bool { return value(s) != "" }), value)
	if len(groups) < 2 {
		return
	}
	usual, hosts := value(groups[0][0]), cluster(groups[0]).names()
	for _, s := range slices.Concat(groups[1:]...) {
		visit(s, usual, hosts)
	}
}

// largestGroupsFirst groups items by a key. Groups of equal size keep their order.
func largestGroupsFirst[T any, Key comparable](items []T, key func(T) Key) [][]T {
	groups := lists.GroupBy(items, key)
	slices.SortStableFunc(groups, func(a, b []T) int { return cmp.Compare(len(b), len(a)) })
	return groups
}

// names lists the hosts, briefly enough for the middle of a message.
func (c cluster) names() string {
	var hosts []string
	for _, s := range c {
		hosts = append(hosts, s.Host)
	}
	if list := ranges.HostRanges(hosts); len(list) <= 60 || len(c) == 1 {
		return list
	}
	return fmt.Sprintf("%s and %d more", hosts[0], len(c)-1)
}
