package bench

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
func (w *worker) steerVerbs() error {
	if !w.Paths.Uses(backends.Verbs) {
		return nil
	}
	// A dead link is to be named as such before the job's own deadline passes, and
	// InfiniBand's rules let a NIC wait up to four times as long as it is asked to.
	route := verbs.Route{Patience: min(w.Timeout/4, 30*time.Second)}
	index, pinned, errGID := ring.ReadEnv(os.Getenv).GID()
	if err := cmp.Or(errGID, readSetting("NCCL_IB_TC", 8, &route.TrafficClass), readSetting("NCCL_IB_SL", 4, &route.ServiceLevel)); err != nil {
		return err
	}
	w.verbs = verbstransport.Options{
		Sysfs: w.seat.Sysfs, Route: route, DMABuf: w.seat.GPU.DMABuf, PeerMem: host.HasPeerMem(w.seat.Sysfs), Notes: &w.summary.Verbs,
	}
	if pinned {
		w.verbs.GIDIndex = &index
	}
	if w.Fabric == config.FabricRing {
		w.followRing()
		return nil
	}
	return w.followSwitch()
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

func (w *worker) followRing() {
	toNode := w.RingPaths[w.NodeOf[w.group.Rank()]]
	w.verbs.PathsTo = func(peer int) []verbstransport.Path { return toNode[w.NodeOf[peer]] }
	var devices []string
	for _, path := range slices.Concat(toNode...) {
		devices = append(devices, path.Device)
	}
	slices.Sort(devices)
	w.summary.Rank.NICs, w.summary.Rank.NICDistance = slices.Compact(devices), "by the ring's paths"
}

// followSwitch stripes over the rank's NICs: those that --nic dealt it, or else
// the nearest that have an address.
func (w *worker) followSwitch() error {
	rank := &w.summary.Rank
	if w.NICs == nil {
		pairings, err := host.PairAddressedNICs(w.seat.Sysfs, w.seat.NodeGPUs, func(idle error) { w.warn("verbs leaves a port idle: %v", idle) })
		if err != nil {
			return err
		}
		rank.NICs, rank.NICDistance = pairings[w.seat.OnNode].NICs, pairings[w.seat.OnNode].Distance
	}
	var paths []verbstransport.Path
	for _, nic := range rank.NICs {
		if path := (verbstransport.Path{Device: nic}); !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	w.verbs.PathsTo = func(int) []verbstransport.Path { return paths }
	return nil
}
