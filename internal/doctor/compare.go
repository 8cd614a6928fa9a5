package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"epbench/internal/lists"
)

// A trait is something in which like nodes agree.
type trait struct{ name, severity, check, advice string }

// traits leaves out what a node lacks, so that only like parts are compared.
func (s *site) traits(onRing bool) map[trait]string {
	parts := map[trait][]string{}
	has := func(t trait, value string) {
		if value != "" {
			parts[t] = append(parts[t], value)
		}
	}
	for name, version := range s.Drivers {
		if name != "kernel" {
			name += " driver"
		}
		has(trait{"the " + name, Warning, "driver", "install the same one everywhere"}, version)
	}
	for name, library := range s.Libraries {
		version := cmp.Or(library.Version, "of no known version")
		if library.Error != "" {
			version = "not usable"
		}
		has(trait{"the " + name + " library", Warning, "library", "install the same one everywhere, and check the search paths that the launcher passes on"}, version)
	}
	for name, version := range s.engineVersions() {
		has(trait{"the " + name + " engine", Warning, "engine", "install the same build everywhere, and check --python"}, version)
	}
	const flash = "flash the same version everywhere"
	models := map[string]int{}
	for _, gpu := range s.GPUs {
		models[gpu.Model]++
		has(trait{"the firmware of each " + gpu.Model, Warning, "firmware", flash}, gpu.Firmware)
		has(trait{"GPUDirect RDMA", Warning, "gpudirect", "load the same kernel modules everywhere"}, s.gpuDirect())
	}
	gpus := trait{"the set of GPUs", Warning, "gpu", "check nvidia-smi -L, and what the job asked for"}
	for model, count := range models {
		has(gpus, fmt.Sprintf("%d × %s", count, model))
	}
	if len(models) == 0 {
		has(gpus, "empty")
	}
	for _, nic := range s.NICs {
		has(trait{"the firmware of each " + cmp.Or(nic.Board, nic.Driver, "RDMA") + " NIC", Warning, "firmware", flash}, nic.Firmware)
		if mtu := nic.mtuClass(); !onRing && nic.GID != nil { // a ring's are compared cable by cable
			has(trait{"the MTU of " + nic.ID(), Warning, "mtu", "the lower is used, so make them equal"}, mtu)
		}
		if nic.carriesRoCE() {
			has(trait{"the GID index of " + nic.ID(), Info, "gid", "no one index fits all nodes, so pin none"}, fmt.Sprint(nic.GID.Index))
		}
	}
	traits := map[trait]string{}
	for t, values := range parts {
		slices.Sort(values)
		traits[t] = strings.Join(slices.Compact(values), " and ")
	}
	return traits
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

// compare gives a finding to each node that is outside the largest camp.
func (c cluster) compare(onRing bool) {
	values := map[trait]map[*site]string{}
	for _, s := range c {
		for t, value := range s.traits(onRing) {
			if values[t] == nil {
				values[t] = map[*site]string{}
			}
			values[t][s] = value
		}
	}
	for _, t := range slices.SortedFunc(maps.Keys(values), func(a, b trait) int { return cmp.Compare(a.name, b.name) }) {
		c.eachDissenter(func(s *site) string { return values[t][s] }, func(s *site, usual, hosts string) {
			s.find(t.severity, t.check, "%s is %s here, and %s on %s; %s", t.name, values[t][s], usual, hosts, t.advice)
		})
	}
}

func (c cluster) compareBackends() {
	c.eachDissenter(func(s *site) string { return string(s.NIXLBackend) }, func(s *site, usual, hosts string) {
		s.find(Error, "nixl-backend", "this node takes %s, against %s on %s, and mixed backends cannot talk; run on like nodes, or choose with --nixl-backend",
			s.NIXLBackend, usual, hosts)
	})
}

// eachDissenter visits the nodes whose value is not the commonest, nor empty.
func (c cluster) eachDissenter(value func(*site) string, visit func(s *site, usual, hosts string)) {
	camps := largestGroupsFirst(filter(c, func(s *site) bool { return value(s) != "" }), value)
	if len(camps) < 2 {
		return
	}
	usual, hosts := value(camps[0][0]), cluster(camps[0]).names()
	for _, s := range slices.Concat(camps[1:]...) {
		visit(s, usual, hosts)
	}
}

// largestGroupsFirst groups items by a key. Groups of equal size keep their order.
func largestGroupsFirst[T any, Key comparable](items []T, key func(T) Key) [][]T {
	groups := lists.GroupBy(items, key)
	slices.SortStableFunc(groups, func(a, b []T) int { return cmp.Compare(len(b), len(a)) })
	return groups
}

// names is short enough for the middle of a message.
func (c cluster) names() string {
	var hosts []string
	for _, s := range c {
		hosts = append(hosts, s.Host)
	}
	if list := hostlist(hosts); len(list) <= 60 || len(c) == 1 {
		return list
	}
	return fmt.Sprintf("%s and %d more", hosts[0], len(c)-1)
}
