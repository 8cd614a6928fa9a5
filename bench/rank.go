package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/ep"
	"epbench/internal/host"
	"epbench/internal/job"
	"epbench/internal/transport"
	nixltransport "epbench/internal/transport/nixl"
	verbstransport "epbench/internal/transport/verbs"
	"epbench/mpi"
	"epbench/report"
)

// An assignment is all that one rank is told.
type assignment struct {
	Common common
	Seat   seat
}

// A summary is what one rank reports, besides its times. It travels as JSON,
// since gob cannot tell a pointer to zero from nil.
type summary struct {
	Rank      report.Rank
	Tally     ep.Tally
	Bytes     report.Traffic // in a mean step
	Warnings  []string
	Settings  map[string]string
	Libraries backends.Libraries
	Detail    json.RawMessage `json:",omitempty"` // the mode's own

	RowsByRouting []int64 // received in all timed steps
	Evidence      *evidence
	Verbs         verbstransport.Notes
	Count         *portCount // on one rank of each node
}

// A worker is a rank at work on a case.
type worker struct {
	common
	seat    seat
	group   *job.Rank
	world   *mpi.World
	device  device.Device
	sizes   *ep.Plan
	summary summary
	verbs   verbstransport.Options

	initializations int
	fabric          *transport.Fabric
	exchange        *ep.Exchange
	stopwatch       stopwatch
	yielded         int64 // the period of the last yield
}

// Serve is the work of a rank's process.
func Serve(rank *job.Rank) (job.Outcome, error) { return serve(rank, nil) }

// serve measures a case on one rank. After an error it tears nothing down:
// transfers may be under way, and the process is about to end.
func serve(rank *job.Rank, world *mpi.World) (outcome job.Outcome, err error) {
	a, err := job.Decode[assignment](rank.Input)
	if err != nil {
		return outcome, err
	}
	w := &worker{common: a.Common, seat: a.Seat, group: rank, world: world}
	w.Work.Replay.Excerpt = w.seat.Excerpt
	if w.Mode != config.ModeRing { // whose loops are whole in C, where the monitor thread sleeps
		settleRuntime()
	}
	// First, so that memory and libraries' threads are near these cores.
	unpin, err := host.Pin(w.seat.CPUs)
	if err != nil {
		return outcome, err
	}
	defer unpin()
	if err := w.Paths.Steer(w.Backend, w.chooseNICs(), w.NVLinkBackend == config.NVLinkNone); err != nil {
		return outcome, err
	}
	if err := w.steerVerbs(); err != nil {
		return outcome, err
	}
	if world != nil {
		host.ForgetPeak() // this process has measured other cases
	}
	var stopWatching func()
	if err := w.loadingIf(w.Device == config.DeviceCUDA, func() (err error) {
		if w.device, err = backends.OpenDevice(w.seat.GPU.UUID); err == nil {
			stopWatching = w.watchGPU()
		}
		return err
	}); err != nil {
		return outcome, err
	}
	if err := w.counted(0, func() (err error) {
		outcome.Series, err = modeNamed(w.Mode).measure(w)
		return err
	})(); err != nil {
		return outcome, err
	}
	stopWatching()

	w.noteProcess(rank.Rank() == 0)
	outcome.Summary, err = json.Marshal(w.summary)
	return outcome, errors.Join(err, w.device.Close())
}

// loadingIf gives a step more time only if it loads a library.
func (w *worker) loadingIf(loads bool, step func() error) error {
	if loads {
		return w.group.Loading(step)
	}
	return step()
}

// chooseNICs returns nil to leave the choice to the libraries.
func (w *worker) chooseNICs() []string {
	var pairing host.Pairing
	switch ranks, i := len(w.seat.NodeGPUs), w.seat.OnNode; {
	case w.NICs != nil:
		first := i * len(w.NICs) / ranks
		pairing = host.Pairing{NICs: slices.Clone(w.NICs[first:max(first+1, (i+1)*len(w.NICs)/ranks)]), Distance: "named by --nic"}
	case w.DiscoverNICs:
		pairings, err := host.PairNICs(w.seat.Sysfs, w.seat.NodeGPUs)
		if err != nil {
			w.warn("--discover-nics leaves the choice to the libraries: %v", err)
			return nil
		}
		pairing = pairings[i]
	}
	w.summary.Rank.NICs, w.summary.Rank.NICDistance = pairing.NICs, pairing.Distance
	return pairing.NICs
}

// openFabric starts the transports.
func (w *worker) openFabric() (err error) {
	w.initializations++
	settings := backends.Settings{World: w.world, Verbs: w.verbs, NIXL: nixltransport.Options{Backend: w.Backend, GPU: w.seat.GPU.Ordinal, NeverBlock: w.Mode == config.ModeElastic}}
	if w.Etcd != nil {
		// Keys of their own, so that no agent can fetch an earlier one's.
		etcd := *w.Etcd
		etcd.Prefix += fmt.Sprint("/", w.initializations)
		settings.NIXL.Etcd = &etcd
	}
	if err := w.loadingIf(w.initializations == 1 && (w.Paths.Uses(backends.NIXL) || w.Paths.Uses(backends.NCCL)), func() (err error) {
		w.fabric, err = transport.Open(w.group, w.device, w.Paths.Routes(w.group.Rank(), w.NodeOf, settings))
		return err
	}); err != nil {
		return err
	}
	w.fabric.Crowded = w.seat.Crowded
	return nil
}

// initialize starts the transports, and allocates and registers the buffers.
func (w *worker) initialize() (err error) {
	if err := w.openFabric(); err != nil {
		return err
	}
	w.stopwatch.Device = w.device
	if w.exchange, err = ep.New(w.sizes, &w.stopwatch, w.fabric); err != nil {
		return errors.Join(err, w.fabric.Close())
	}
	w.exchange.SetRowsPerWrite(w.RowsPerWrite)
	if w.Mask != nil {
		w.exchange.Mask(w.Mask)
		w.summary.Rank.Masked = w.sitsOut()
	}
	return nil
}

// destroy undoes initialize. No peer may be connected.
func (w *worker) destroy() error { return errors.Join(w.fabric.Close(), w.exchange.Close()) }

// meet is a barrier that needs no transport.
func (w *worker) meet() error {
	_, err := w.group.Allgather(nil)
	return err
}

// inOrder calls each function until one fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// noteProcess adds what only the process itself knows. One rank speaks for the
// settings and libraries of all.
func (w *worker) noteProcess(speaksForAll bool) {
	w.summary.Rank.PID, w.summary.Rank.PeakMemory = os.Getpid(), host.CurrentUsage().Peak
	if speaksForAll && w.summary.Settings == nil {
		w.summary.Settings, w.summary.Libraries = tuningSettings(), backends.FindLibraries(w.Paths.Names()...)
	}
}
