package network

import (
	"cmp"
	"os"
	"slices"
	"time"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/host"
	"epbench/internal/qos"
	verbstransport "epbench/internal/transport/verbs"
	"epbench/internal/verbs"
	"epbench/ring"
)

// steerVerbs settles this rank's devices and paths, once for all its fabrics.
func (e *Endpoint) steerVerbs() error {
	if !e.assignment.Resolved.Paths.Uses(backends.Verbs) {
		return nil
	}
	// A dead link must be reported before the job's own timeout, and InfiniBand allows a NIC to wait up to
	// four times as long as it is asked to.
	route := verbs.Route{RetryTimeout: min(e.assignment.Asked.Timeout/4, 30*time.Second)}
	route.TrafficClass = uint8(*cmp.Or(e.Report.TrafficClass, new(0)))
	route.ServiceLevel = uint8(*cmp.Or(e.Report.ServiceLevel, new(0)))
	place := &e.assignment.Rank
	e.Verbs = verbstransport.Options{
		Sysfs: place.Sysfs, Route: route, DMABuf: place.GPU.DMABuf, PeerMem: host.HasPeerMem(place.Sysfs),
		QueuePairs: e.assignment.Asked.QueuePairs, Ring: e.assignment.Resolved.Fabric == config.FabricRing,
		OnNode: e.assignment.SharesNode, Notes: &e.Report.Verbs,
	}
	// A ring is used as its serving images use it, and those do not read NCCL's files.
	settings := ring.ReadEnv(e.site.Getenv)
	if e.Verbs.Ring {
		settings = ring.ReadEnv(os.Getenv)
	}
	index, pinned, err := settings.GID()
	if err != nil {
		return err
	}
	if pinned {
		e.Verbs.GIDIndex = &index
	}
	if e.Verbs.PKeyIndex, err = e.site.Value(qos.PKeyIndex, false); err != nil {
		return err
	}
	if e.Verbs.Ring {
		e.followRing()
		return nil
	}
	return e.followSwitch(settings)
}

func (e *Endpoint) followRing() {
	toNode := e.assignment.Resolved.RingPaths[e.assignment.Resolved.NodeOf[e.group.Rank()]]
	e.Verbs.PathsTo = func(peer int) []verbstransport.Path { return toNode[e.assignment.Resolved.NodeOf[peer]] }
	var devices []string
	for _, path := range slices.Concat(toNode...) {
		devices = append(devices, path.Device)
	}
	slices.Sort(devices)
	e.use(host.Pairing{NICs: slices.Compact(devices), Distance: "by the ring's paths"})
}

// followSwitch stripes over the rank's NICs: its share of --nic, or else the nearest ones that the site
// allows and that have an address.
func (e *Endpoint) followSwitch(settings ring.Env) error {
	place := &e.assignment.Rank
	if e.assignment.Asked.NICs == nil {
		pairings, err := host.PairAddressedNICs(place.Sysfs, place.NodeGPUs, settings, func(text string) { e.warn("%s", text) })
		if err != nil {
			return err
		}
		e.use(pairings[place.OnNode])
	}
	var paths []verbstransport.Path
	for _, nic := range e.Report.NICs {
		if path := (verbstransport.Path{Device: nic}); !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	e.Verbs.PathsTo = func(int) []verbstransport.Path { return paths }
	return nil
}
