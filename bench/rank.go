package bench

import (
	"errors"
	"os"

	"epbench/internal/backends"
	"epbench/internal/device"
	"epbench/internal/device/cpu"
	"epbench/internal/ep"
	"epbench/internal/host"
	"epbench/internal/job"
	"epbench/internal/transport"
	"epbench/mpi"
	"epbench/report"
)

// An assignment is all that one rank is told.
type assignment struct {
	Common common
	Seat   seat
}

// A summary is what one rank reports, besides its times.
type summary struct {
	Rank     report.Rank
	Tally    ep.Tally
	Bytes    report.Traffic // in a mean step
	Settings map[string]string
}

// A worker is a rank at work on a case.
type worker struct {
	common
	seat     seat
	group    *job.Rank
	settings backends.Settings
	device   device.Device
	sizes    *ep.Plan
	summary  summary

	fabric   *transport.Fabric
	exchange *ep.Exchange
}

// ServeRank is the life of a rank's process.
func ServeRank() error {
	return job.ServeRank(func(rank *job.Rank) (job.Outcome, error) { return serve(rank, nil) })
}

// serve measures a case on one rank. After an error it tears nothing down:
// transfers may be under way, and the process is about to end.
func serve(rank *job.Rank, world *mpi.World) (outcome job.Outcome, err error) {
	a, err := job.Decode[assignment](rank.Input)
	if err != nil {
		return outcome, err
	}
	w := &worker{common: a.Common, seat: a.Seat, group: rank, settings: backends.Settings{World: world}}
	// Before allocating, so that memory is first touched from these cores.
	unpin, err := host.Pin(w.seat.CPUs)
	if err != nil {
		return outcome, err
	}
	defer unpin()
	if w.device, err = cpu.Open(); err != nil {
		return outcome, err
	}
	if w.sizes, err = ep.NewPlan(rank, w.Work, w.DType); err != nil {
		return outcome, err
	}

	if outcome.Series, err = w.measureSteps(); err != nil {
		return outcome, err
	}

	w.summary.Rank.PID, w.summary.Rank.PeakMemory = os.Getpid(), host.PeakMemory()
	if rank.Rank() == 0 {
		w.summary.Settings = tuningSettings()
	}
	outcome.Summary = job.Encode(w.summary)
	return outcome, w.device.Close()
}

// initialize starts the transports, and allocates and registers the buffers.
func (w *worker) initialize() (err error) {
	routes := w.Paths.Routes(w.group.Rank(), w.NodeOf, w.settings)
	if w.fabric, err = transport.Open(w.group, w.device, routes); err != nil {
		return err
	}
	w.fabric.Crowded = w.seat.Crowded
	if w.exchange, err = ep.New(w.sizes, w.device, w.fabric); err != nil {
		return errors.Join(err, w.fabric.Close())
	}
	return nil
}

// destroy undoes initialize. No peer may be connected.
func (w *worker) destroy() error { return errors.Join(w.exchange.Close(), w.fabric.Close()) }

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
