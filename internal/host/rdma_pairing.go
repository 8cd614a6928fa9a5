package host

import (
	"cmp"
	"net/netip"
	"slices"
)

// PairAddressedNICs is PairNICs among the ports that have a GID to connect with.
// It tells idle of each active one that has none, and fails if that leaves none.
func PairAddressedNICs(sysfs string, gpuPCIByRank []string, idle func(why error)) ([]Pairing, error) {
	nics, err := NICs(sysfs)
	if err != nil {
		return nil, err
	}
	var first error
	for i, nic := range nics {
		if !nic.Active() {
			continue
		}
		if _, err := ChooseGID(sysfs, nic, netip.Addr{}); err != nil {
			nics[i].State, first = "without an address", cmp.Or(first, err)
			idle(err)
		}
	}
	if first != nil && !slices.ContainsFunc(nics, NIC.Active) {
		return nil, first
	}
	return pairAmong(sysfs, nics, gpuPCIByRank)
}
