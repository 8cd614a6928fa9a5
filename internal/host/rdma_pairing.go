package host

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"epbench/ring"
)

// PairAddressedNICs is PairNICs among the ports that the site's list of devices allows,
// and that have a GID to connect with: the pinned one, if any. Link-local IPv6 will do
// only where no port has more. It warns of the ports that it leaves idle for lack of a GID.
func PairAddressedNICs(sysfs string, gpuPCIByRank []string, site ring.Env, warn func(text string)) ([]Pairing, error) {
	nics, err := NICs(sysfs)
	if err != nil {
		return nil, err
	}
	if err := keepListed(nics, site); err != nil {
		return nil, err
	}
	index, pinned, err := site.GID()
	if err != nil {
		return nil, err
	}
	lacking := make([]error, len(nics))
	addressed := false
	for i, nic := range nics {
		switch {
		case !nic.Active():
			continue
		case pinned && nic.LinkLayer == Ethernet:
			_, lacking[i] = GIDAt(sysfs, nic, index)
		default:
			_, lacking[i] = ChooseGID(sysfs, nic, netip.Addr{})
		}
		addressed = addressed || lacking[i] == nil
	}
	for i, why := range lacking {
		if why == nil {
			continue
		}
		if _, linkLocal := LinkLocalGID(sysfs, nics[i]); linkLocal && !addressed && !pinned {
			warn("no RoCE port has an IP address, so verbs uses link-local GIDs, which no router forwards")
			continue
		}
		nics[i].State = "without an address"
		warn(fmt.Sprintf("verbs cannot use a port: %v", why))
	}
	if first := cmp.Or(lacking...); first != nil && !slices.ContainsFunc(nics, NIC.Active) {
		return nil, first
	}
	return pairAmong(sysfs, nics, gpuPCIByRank)
}

// keepListed makes the ports that the site's list leaves out inactive.
func keepListed(nics []NIC, site ring.Env) error {
	var names []string
	for _, nic := range nics {
		names = append(names, nic.Name)
	}
	listed := site.Devices(names)
	for i, nic := range nics {
		if !slices.Contains(listed, nic.Name) {
			nics[i].State = "not listed"
		}
	}
	if site.HCAs != "" && !slices.ContainsFunc(nics, NIC.Active) {
		return fmt.Errorf("B12X_ROCE_HCA or NCCL_IB_HCA is %.80q, which allows no active port among %v; "+
			"correct it, or name the devices with --nic", site.HCAs, names)
	}
	return nil
}
