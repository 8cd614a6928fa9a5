// Package network manages a run's use of the NICs. On a rank it chooses them, configures the transports to
// use them and reads their counters. On task 0 it checks from those counters that the traffic took the
// requested path.
package network

import (
	"fmt"
	"slices"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/host"
	"epbench/internal/job"
	"epbench/internal/lists"
	"epbench/internal/placement"
	"epbench/internal/qos"
	"epbench/internal/transport"
	nixltransport "epbench/internal/transport/nixl"
	verbstransport "epbench/internal/transport/verbs"
	"epbench/mpi"
	"epbench/nixl"
)

// A Report is what one rank tells task 0 about its network.
type Report struct {
	// NICs are set where epbench chose them, and not the libraries.
	NICs        []string
	NICDistance string
	Warnings    []string
	Verbs       verbstransport.Notes
	// WhyUnconfirmed says why NIXL's writes from device memory do not prove GPUDirect.
	WhyUnconfirmed string
	// TrafficClass and ServiceLevel are set where the site has chosen them.
	TrafficClass, ServiceLevel *int
	// Count is set on one rank of each node.
	Count *PortCount
}

// An Endpoint holds one rank's network settings, and opens its transports.
type Endpoint struct {
	Report Report
	Verbs  verbstransport.Options
	// NodeNICs are those of all the node's ranks, where epbench chose them.
	NodeNICs []string

	assignment *placement.Assignment
	site       *qos.Site
	group      *job.Rank
	world      *mpi.World // where the task is the rank
	fabrics    int        // opened so far
}

// Steer chooses a rank's NICs and tells the transports' libraries of them. It must
// come before any of those libraries starts.
func Steer(a *placement.Assignment, engine backends.Engine, group *job.Rank, world *mpi.World) (*Endpoint, error) {
	e := &Endpoint{assignment: a, site: qos.Read(), group: group, world: world}
	resolved := &a.Resolved
	steering := backends.Steering{
		Backend: resolved.Backend, NetworkOnly: resolved.NVLinkBackend == config.NVLinkNone,
		OnGPU:    resolved.Device != config.DeviceCPU && resolved.Paths.Uses(backends.NIXL),
		ZeroCopy: e.givesUCXDeviceMemory() || e.ucxUsesNetwork() && a.Asked.Require != "",
	}
	if engine.Initiator == "gpu" {
		steering.PostingGPU = &a.Rank.GPU.Ordinal
	}
	if pairings := e.pairNICs(); pairings != nil {
		e.use(pairings[a.Rank.OnNode])
		steering.NICs = e.Report.NICs
		for _, pairing := range pairings {
			for _, nic := range pairing.NICs {
				e.NodeNICs = lists.AppendNew(e.NodeNICs, nic)
			}
		}
		steering.NodeNICs = e.NodeNICs
		if resolved.Carriers().Uses(backends.NCCL) {
			e.LeaveNICsToNCCL()
		}
	}
	if err := resolved.Carriers().Steer(steering); err != nil {
		return nil, err
	}
	if err := e.readClass(); err != nil {
		return nil, err
	}
	if err := e.steerVerbs(); err != nil {
		return nil, err
	}
	return e, e.exportSite()
}

func (e *Endpoint) ucxUsesNetwork() bool {
	r := &e.assignment.Resolved
	return r.Backend == nixl.UCX && r.Paths.OverNetwork(backends.NIXL, r.NVLinkBackend)
}

// givesUCXDeviceMemory says whether the record will claim GPUDirect for NIXL's UCX.
func (e *Endpoint) givesUCXDeviceMemory() bool {
	r := &e.assignment.Resolved
	return e.ucxUsesNetwork() && r.Device != config.DeviceCPU && !r.Paths.Stages(backends.NIXL)
}

// Finish returns the Report, once the rank has measured.
func (e *Endpoint) Finish() Report {
	if e.givesUCXDeviceMemory() && e.fabrics > 0 {
		e.Report.WhyUnconfirmed = backends.WhyUCXMayEmulate()
	}
	return e.Report
}

// pairNICs gives each rank of the node its NICs. It returns nil where the choice is left to the libraries.
func (e *Endpoint) pairNICs() (pairings []host.Pairing) {
	asked, place := &e.assignment.Asked, &e.assignment.Rank
	switch {
	case asked.NICs != nil:
		ranks, nics := len(place.NodeGPUs), len(asked.NICs)
		for rank := range ranks {
			first := rank * nics / ranks
			end := max(first+1, (rank+1)*nics/ranks)
			pairings = append(pairings, host.Pairing{NICs: slices.Clone(asked.NICs[first:end]), Distance: "named by --nic"})
		}
	case asked.DiscoverNICs:
		var err error
		if pairings, err = host.PairNICs(place.Sysfs, place.NodeGPUs); err != nil {
			e.warn("--discover-nics leaves the choice to the libraries: %v", err)
			return nil
		}
	}
	return pairings
}

// LeaveNICsToNCCL reports the node's NICs in place of the rank's own, since NCCL is given them all.
func (e *Endpoint) LeaveNICsToNCCL() {
	if e.NodeNICs != nil {
		e.use(host.Pairing{NICs: e.NodeNICs, Distance: "NCCL chooses among them"})
	}
}

func (e *Endpoint) use(pairing host.Pairing) {
	e.Report.NICs = pairing.NICs
	e.Report.NICDistance = pairing.Distance
}

func (e *Endpoint) warn(format string, args ...any) {
	e.Report.Warnings = append(e.Report.Warnings, fmt.Sprintf(format, args...))
}

// OpenFabric starts the transports.
func (e *Endpoint) OpenFabric(dev device.Device) (fabric *transport.Fabric, err error) {
	e.fabrics++
	resolved, place := &e.assignment.Resolved, &e.assignment.Rank
	settings := backends.Settings{
		World: e.world, Verbs: e.Verbs,
		NIXL: nixltransport.Options{Backend: resolved.Backend, GPU: place.GPU.Ordinal, NeverBlock: resolved.Elastic},
	}
	if resolved.Etcd != nil {
		// Each fabric has keys of its own, so that no agent can fetch an earlier one's.
		settings.NIXL.Etcd = new(*resolved.Etcd)
		settings.NIXL.Etcd.Prefix += fmt.Sprint("/", e.fabrics)
	}
	open := func() (err error) {
		fabric, err = transport.Open(e.group, dev, resolved.Paths.Routes(place.Number, resolved.NodeOf, settings))
		return err
	}
	if e.fabrics == 1 && resolved.Paths.LoadsLargeLibrary() {
		err = e.group.Loading(open)
	} else {
		err = open()
	}
	if err != nil {
		return nil, err
	}
	fabric.Crowded = place.Crowded
	return fabric, nil
}
