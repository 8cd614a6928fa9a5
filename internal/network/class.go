package network

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"epbench/internal/backends"
	"epbench/internal/host"
	"epbench/internal/placement"
	"epbench/internal/qos"
	"epbench/nixl"
	"epbench/ring"
)

// overNetwork names the transport, or the engine's own library, whose traffic goes through RDMA NICs. It
// is empty if there is none. Gloo uses only TCP.
func overNetwork(r *placement.Resolved) string {
	carriers := r.Carriers()
	for _, name := range []string{carriers.Between, carriers.Inside} {
		if name != "" && name != "gloo" && carriers.OverNetwork(name, r.NVLinkBackend) {
			return name
		}
	}
	return ""
}

// readClass records the site's traffic class and service level. An invalid value is an error under verbs,
// and only a warning under the libraries, which ignore it.
func (e *Endpoint) readClass() error {
	resolved := &e.assignment.Resolved
	carrier := overNetwork(resolved)
	// Other libraries, such as NVSHMEM, have variables of their own, so the record claims nothing of them.
	isTold := slices.Contains(backends.TransportNames(), carrier)
	if !isTold || carrier == backends.NIXL && resolved.Backend != nixl.UCX {
		return nil
	}
	e.Report.Warnings = slices.Concat(e.Report.Warnings, e.site.Warnings, e.site.Conflicts())
	forUCX := carrier == backends.NIXL || carrier == backends.MPI
	var errClass, errLevel error
	e.Report.TrafficClass, errClass = e.site.Value(qos.TrafficClass, forUCX)
	e.Report.ServiceLevel, errLevel = e.site.Value(qos.ServiceLevel, forUCX)
	err := cmp.Or(errClass, errLevel)
	if err != nil && carrier != backends.Verbs {
		e.warn("%v", err)
		return nil
	}
	return err
}

// exportSite tells the libraries of the site's settings. Where the task is the rank, MPI
// was told as it started, and the environment must stay as it is for later cases.
func (e *Endpoint) exportSite() error {
	resolved := &e.assignment.Resolved
	if e.world != nil {
		return nil
	}
	variables := e.site.ForNCCL()
	if resolved.Backend == nixl.UCX {
		maps.Copy(variables, e.site.ForUCX())
		// NCCL ignores the GID index on InfiniBand, but UCX would fail on it.
		nics, _ := host.NICs(e.assignment.Rank.Sysfs)
		fabric := host.Fabric(nics)
		onInfiniBand := slices.ContainsFunc(nics, func(n host.NIC) bool { return n.Active() && n.LinkLayer == host.InfiniBand })
		if index, pinned, _ := ring.ReadEnv(e.site.Getenv).GID(); pinned && fabric != nil && !onInfiniBand {
			variables["UCX_IB_GID_INDEX"] = strconv.Itoa(index)
		}
	}
	_, err := qos.Export(variables)
	return err
}
