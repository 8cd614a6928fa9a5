package host

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

var (
	pciAddressPattern = regexp.MustCompile(`^[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)
	hostBridgePattern = regexp.MustCompile(`^pci[0-9a-f]{4,8}:[0-9a-f]{2}$`)
)

// NearCPUs returns the CPUs nearest a PCI device, as a list such as
// "0-55,112-167", or "" if that is unknown.
func NearCPUs(sysfs, pci string) string {
	folder, ok := pciFolder(sysfs, pci)
	if !ok {
		return ""
	}
	list := sysfsText(folder, "local_cpulist")
	if strings.Trim(list, "0123456789,-") != "" {
		return ""
	}
	return list
}

func pciFolder(sysfs, address string) (string, bool) {
	address = strings.ToLower(address)
	return filepath.Join(sysfs, "bus", "pci", "devices", address), pciAddressPattern.MatchString(address)
}

// A pciPlace says where a device sits in the PCI tree.
type pciPlace struct {
	route []string // the host bridge, each bridge below it, then the device; empty if unknown
	numa  int      // negative if unknown
}

func locatePCI(sysfs, address string) pciPlace {
	if folder, ok := pciFolder(sysfs, address); ok {
		return pciPlaceOf(sysfs, folder)
	}
	return pciPlace{numa: -1}
}

// pciPlaceOf follows a link to a PCI device, or to anything that belongs to one.
func pciPlaceOf(sysfs, link string) pciPlace {
	place := pciPlace{numa: -1}
	folder, err := filepath.EvalSymlinks(link)
	if err != nil {
		return place
	}
	root, _ := filepath.EvalSymlinks(sysfs) // it resolved as part of the link
	for ; folder != root && folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		name := filepath.Base(folder)
		if !pciAddressPattern.MatchString(name) && (place.route == nil || !hostBridgePattern.MatchString(name)) {
			continue
		}
		if place.route == nil {
			if node, err := strconv.Atoi(sysfsText(folder, "numa_node")); err == nil && node >= 0 {
				place.numa = node
			}
		}
		place.route = append([]string{name}, place.route...)
	}
	return place
}

func (p pciPlace) address() string {
	if len(p.route) == 0 {
		return ""
	}
	return p.route[len(p.route)-1]
}

// pciNearness is greater for nearer devices. It goes on past pciSameSwitch,
// since switches nest.
type pciNearness int

const (
	pciElsewhere pciNearness = iota
	pciSameNUMANode
	pciSameHostBridge
	pciSameSwitch
)

func (p pciPlace) nearness(q pciPlace) pciNearness {
	shared := 0
	for shared < min(len(p.route), len(q.route)) && p.route[shared] == q.route[shared] {
		shared++
	}
	numaKnown := p.numa >= 0 && q.numa >= 0
	switch {
	case numaKnown && p.numa != q.numa:
		// A virtual machine may hang both sockets' devices from one bridge.
		return pciElsewhere
	case shared > 0:
		return pciSameHostBridge + pciNearness(shared-1)
	case numaKnown:
		return pciSameNUMANode
	}
	return pciElsewhere
}

func (n pciNearness) String() string {
	return [...]string{"elsewhere", "same NUMA node", "same host bridge", "same switch"}[min(n, pciSameSwitch)]
}
