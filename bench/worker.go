package bench

import (
	"encoding/json"
	"fmt"
	"os"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/device/hostmem"
	"epbench/internal/diagnosis"
	"epbench/internal/engine"
	"epbench/internal/host"
	"epbench/internal/inject"
	"epbench/internal/job"
	"epbench/internal/network"
	"epbench/internal/placement"
	"epbench/internal/threads"
	"epbench/internal/verify"
	"epbench/mpi"
	"epbench/report"
)

// A summary is what one rank reports, besides its times. It travels as JSON,
// since gob cannot tell a pointer to zero from nil.
type summary struct {
	Rank      report.Rank
	Tally     verify.Tally
	Bytes     report.Traffic // in a mean step
	Warnings  []string
	Settings  map[string]string
	Libraries backends.Libraries
	Engine    *report.Engine
	Detail    json.RawMessage `json:",omitempty"` // the mode's own

	// Rule is how the checks were judged. Provenance and ChildPeakMemory are set for an engine that has a child process.
	Rule            string
	Provenance      engine.Provenance
	ChildPeakMemory int64

	RowsByRouting []int64 // received in all timed steps
	// UnmappedRowsByRouting is what would have been received with no expert map, if there is one.
	UnmappedRowsByRouting []int64
	FirstRouting          int // of the timed steps
	Evidence              *diagnosis.Evidence
	Network               network.Report

	// Pauses is nil unless the host drove the steps, and Timeline without --timeline.
	Pauses   *diagnosis.PauseTotals
	Timeline *timelineSteps
	Flows    flows
}

// A worker holds the state that a rank has in every mode.
type worker struct {
	assignment *placement.Assignment
	// These two point into the assignment.
	asked    *config.Case
	resolved *placement.Resolved

	group       *job.Rank
	engineEntry backends.Engine
	// childPID is the process that takes the steps, once an engine has started one.
	childPID int
	// device is nil with an engine that brings its own.
	device  device.Device
	network *network.Endpoint
	fault   *inject.Injector
	// gpuWatch is nil unless a GPU is watched.
	gpuWatch *gpuWatch
	summary  summary
}

// Serve is the work of a rank's process.
func Serve(rank *job.Rank) (job.Outcome, error) { return serve(rank, nil) }

// serve measures a case on one rank. After an error it tears nothing down:
// transfers may be under way, and the process is about to end.
func serve(rank *job.Rank, world *mpi.World) (outcome job.Outcome, err error) {
	a, err := job.Decode[placement.Assignment](rank.Input)
	if err != nil {
		return outcome, err
	}
	a.Resolved.Work.Replay.Excerpt = a.Rank.Excerpt
	mode, err := modeNamed(a.Asked.Mode)
	if err != nil {
		return outcome, err
	}
	// The ring's loops run whole in C, where Go's monitor thread sleeps anyway.
	if a.Resolved.Ring == nil {
		threads.PrepareForTiming()
	}
	// Pinning comes first, so that memory and libraries' threads are near these cores.
	unpin, err := host.Pin(a.Rank.CPUs)
	if err != nil {
		return outcome, err
	}
	defer unpin()
	if world != nil {
		host.ForgetPeak() // this process has measured other cases
	}

	if a.Resolved.Isolated {
		if err := hostmem.ServeOverSocket(); err != nil {
			return outcome, err
		}
	}

	w := &worker{assignment: &a, asked: &a.Asked, resolved: &a.Resolved, group: rank, fault: inject.For(a.Asked, rank.Rank())}
	if w.engineEntry, err = backends.EngineOf(a.Asked); err != nil {
		return outcome, err
	}
	if w.network, err = network.Steer(&a, w.engineEntry, rank, world); err != nil {
		return outcome, err
	}
	stopWatching, err := w.openDevice()
	if err != nil {
		return outcome, err
	}
	err = w.network.Count(0, func() error {
		measure := func() (err error) {
			outcome.Series, err = mode.measure(w)
			return err
		}
		if mode.hasNoSteps {
			return w.noteLostTime(measure)
		}
		return measure()
	})
	if err != nil {
		return outcome, err
	}
	stopWatching()
	if outcome.Summary, err = w.encodeSummary(rank.Rank() == 0); err != nil || w.device == nil {
		return outcome, err
	}
	return outcome, w.device.Close()
}

// stepsInPython says that the timed loop runs in a child process, while the rank only waits.
func (w *worker) stepsInPython() bool { return w.engineEntry.Python != nil }

// openDevice opens the device, if the engine uses epbench's, and starts to monitor a GPU's health.
func (w *worker) openDevice() (stopWatching func(), err error) {
	open := func() (err error) {
		if w.engineEntry.UsesFabric {
			if w.device, err = backends.OpenDevice(w.resolved.Device, w.assignment.Rank.GPU); err != nil {
				return err
			}
		}
		stopWatching = w.watchGPU()
		return nil
	}
	if w.resolved.Device == config.DeviceCPU {
		err = open()
	} else {
		err = w.group.Loading(open)
	}
	return stopWatching, err
}

// jobBarrier is a barrier through the tasks, so it needs no engine and no transport.
func (w *worker) jobBarrier() error {
	_, err := w.group.Allgather(nil)
	return err
}

// tightJobBarrier is a barrier that all ranks leave at about the same time. That takes two barriers, because a task
// that has waited long in the first one polls slowly.
func (w *worker) tightJobBarrier() error {
	if err := w.jobBarrier(); err != nil {
		return err
	}
	return w.jobBarrier()
}

// tearDown disconnects and then destroys. A rank may free its memory only once no peer uses or maps it, so a barrier
// comes before each of the two.
func (w *worker) tearDown(disconnect, destroy func() error) error {
	if err := w.jobBarrier(); err != nil {
		return err
	}
	if err := disconnect(); err != nil {
		return err
	}
	if err := w.jobBarrier(); err != nil {
		return err
	}
	return destroy()
}

func (w *worker) warn(format string, args ...any) {
	w.summary.Warnings = append(w.summary.Warnings, fmt.Sprintf(format, args...))
}

// encodeSummary adds what only the process itself knows, and encodes the summary. Only one rank reports the settings
// and libraries, on behalf of all.
func (w *worker) encodeSummary(reportsForAll bool) ([]byte, error) {
	s := &w.summary
	s.Network = w.network.Finish()
	s.Rank.PID = os.Getpid()
	s.Rank.PeakMemory = host.CurrentUsage().Peak + s.ChildPeakMemory
	if reportsForAll && s.Settings == nil {
		s.Settings = tuningSettings()
		s.Libraries = backends.FindLibraries(w.resolved.Paths.Names()...)
	}
	return json.Marshal(s)
}
