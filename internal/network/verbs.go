package network

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/host"
	verbstransport "epbench/internal/transport/verbs"
	"epbench/internal/verbs"
	"epbench/ring"
)

// steerVerbs settles this rank's devices and paths, once for all its fabrics.
func (e *Endpoint) steerVerbs() error {
	if !e.assignment.Resolved.Paths.Uses(backends.Verbs) {
		return nil
	}
	// A dead link is to be named as such before the job's own deadline passes, and
	// InfiniBand's rules let a NIC wait up to four times as long as it is asked to.
	route := verbs.Route{Patience: min(e.assignment.Asked.Timeout/4, 30*time.Second)}
	index, pinned, errGID := ring.ReadEnv(os.Getenv).GID()
	if err := cmp.Or(errGID, readSetting("NCCL_IB_TC", 8, &route.TrafficClass), readSetting("NCCL_IB_SL", 4, &route.ServiceLevel)); err != nil {
		return err
	}
	e.Verbs = verbstransport.Options{
		Sysfs: e.assignment.Rank.Sysfs, Route: route, DMABuf: e.assignment.Rank.GPU.DMABuf, PeerMem: host.HasPeerMem(e.assignment.Rank.Sysfs), Notes: &e.Report.Verbs,
	}
	if pinned {
		e.Verbs.GIDIndex = &index
	}
	if e.assignment.Resolved.Fabric == config.FabricRing {
		e.followRing()
		return nil
	}
	return e.followSwitch()
}

// readSetting takes the traffic class or service level on which a site has made
// its fabric lossless.
func readSetting(variable string, bits int, into *uint8) error {
	text := os.Getenv(variable)
	if text == "" || text == "-1" {
		return nil
	}
	n, err := strconv.ParseUint(text, 0, bits)
	if err != nil {
		return fmt.Errorf("%s is %.40q, and must be a whole number from 0 to %d", variable, text, 1<<bits-1)
	}
	*into = uint8(n)
	return nil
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

// followSwitch stripes over the rank's NICs: those that --nic dealt it, or else
// the nearest that have an address.
func (e *Endpoint) followSwitch() error {
	place := &e.assignment.Rank
	if e.assignment.Asked.NICs == nil {
		pairings, err := host.PairAddressedNICs(place.Sysfs, place.NodeGPUs, func(idle error) { e.warn("verbs leaves a port idle: %v", idle) })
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
