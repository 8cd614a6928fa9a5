package bench

import (
	"cmp"
	"fmt"
	"os"

	"epbench/internal/config"
	"epbench/internal/engine"
	"epbench/internal/host"
	"epbench/internal/job"
	"epbench/internal/threads"
	"epbench/internal/transport"
	"epbench/internal/verify"
)

// halves says which halves of a step are meant.
type halves struct{ dispatch, combine bool }

var bothHalves = halves{dispatch: true, combine: true}

// A stepper takes one rank's engine through steps, and checks them. Every mode that
// dispatches and combines has one.
type stepper struct {
	worker  *worker
	asked   *config.Case
	group   *job.Rank
	engine  engine.Engine
	pool    *engine.Pool
	checker *verify.Checker
	// timed is the halves that the mode measures. A checked step always has both.
	timed halves
	times *engine.Times
	// recorder is nil unless the measured steps are monitored for stalls.
	recorder *engine.Recorder

	// routing is that of the latest dispatch, and nextRouting that of the next one.
	routing, nextRouting int
	// taken counts the steps of the measurement, from the warm-up's first on.
	taken int
	// timedRouting gives the routing of a timed step.
	timedRouting func(step int) int
	// betweenSteps, unless nil, is called before each step of the measurement and after
	// the last, with the number that have been taken. It ends the steps by returning false.
	betweenSteps func(taken int) (more bool)
}

// newStepper draws the routings and opens the engine.
func newStepper(w *worker, timed halves) (s *stepper, err error) {
	s = &stepper{worker: w, asked: w.asked, group: w.group, timed: timed}
	if s.pool, err = engine.DrawPool(w.group, w.resolved.Work, w.asked.DType, engine.Protocol(w.asked.Protocol)); err != nil {
		return nil, err
	}
	s.times = engine.NewTimes(w.asked.Iters, len(s.pool.Routings))
	env := engine.Env{
		Asked: *w.asked, Pool: s.pool, Group: w.group, NodeOf: w.resolved.NodeOf, GPU: w.assignment.Rank.GPU,
		Device: w.device, RowsPerWrite: w.resolved.RowsPerWrite, Elastic: w.resolved.Elastic,
		NICs: w.network.Report.NICs, NodeNICs: w.network.NodeNICs, Etcd: w.resolved.Etcd,
		OpenFabric: func() (*transport.Fabric, error) { return w.network.OpenFabric(w.device) },
	}
	if env.Elastic {
		env.Rejoins = w.asked.Plan.Rejoins(w.group.Rank(), w.group.Stage)
	}
	if s.engine, err = w.engineEntry.Open(env); err != nil {
		return nil, err
	}
	if child, ok := s.engine.(engine.Subprocess); ok {
		w.childPID = child.PID()
	}
	s.checker, err = verify.New(s.engine, w.group, s.pool)
	return s, err
}

// as returns the engine as one of the optional interfaces. The table of engines says
// which ones each has, so this fails only if the table is wrong.
func as[Optional any](s *stepper) (Optional, error) {
	optional, ok := s.engine.(Optional)
	if !ok {
		return optional, fmt.Errorf("the engine does not implement %T", new(Optional))
	}
	return optional, nil
}

// initialize has the engine allocate its buffers, and applies --mask.
func (s *stepper) initialize() error {
	if err := s.engine.Init(); err != nil {
		return err
	}
	s.restart(0)
	if s.asked.Mask == nil {
		return nil
	}
	s.worker.summary.Rank.Masked = s.worker.assignment.Masked()
	masker, err := as[engine.Masker](s)
	if err != nil {
		return err
	}
	return masker.Mask(s.asked.Mask)
}

// restart begins a phase's series of routings and payloads.
func (s *stepper) restart(phase int) {
	s.nextRouting = 0
	s.checker.RestartPayloads(phase)
}

func (s *stepper) tearDown() error { return s.worker.tearDown(s.engine.Disconnect, s.engine.Destroy) }

// close ends the engine, and reports what the checks found.
func (s *stepper) close() error {
	s.report()
	return s.engine.Close()
}

// report puts the checks and the engine into the rank's summary.
func (s *stepper) report() {
	own := &s.worker.summary
	own.Tally = s.checker.Tally
	own.Rule = s.checker.Rule()
	own.Engine = new(s.engine.Describe())
	if child, ok := s.engine.(engine.Subprocess); ok {
		own.Provenance = child.Provenance()
		own.ChildPeakMemory = host.UsageOf(child.PID()).Peak
		if own.Provenance.OverNCCL {
			s.worker.network.LeaveNICsToNCCL()
		}
	}
	own.Rank.AllocationsUncounted = s.worker.stepsInPython()
}

// workingPID is the process that holds the engine's buffers.
func (s *stepper) workingPID() int { return cmp.Or(s.worker.childPID, os.Getpid()) }

// run takes a batch of steps outside the measurement, or one half of a checked step.
func (s *stepper) run(steps engine.Steps) error {
	defer threads.PauseCollector()()
	return s.runPaused(steps)
}

// runPaused is run for a caller that has already paused the garbage collector.
func (s *stepper) runPaused(steps engine.Steps) error {
	steps.Routing = s.nextRouting
	steps.ColdCache = steps.LineUp && s.asked.Cache == config.CacheCold
	if steps.Dispatch {
		s.advance(steps.Count)
	}
	return s.engine.Run(steps, s.times)
}

// advance moves on in the pool of routings by so many dispatches.
func (s *stepper) advance(dispatches int) {
	if dispatches > 0 {
		s.routing = (s.nextRouting + dispatches - 1) % len(s.pool.Routings)
		s.nextRouting = (s.routing + 1) % len(s.pool.Routings)
	}
}

// unmeasured is the number of a step whose time is not kept.
const unmeasured = -1

// measure takes the warm-up and the timed steps, with the checks that --verify asks for.
func (s *stepper) measure() error {
	steps := s.asked.Warmup + s.asked.Iters
	if s.asked.Verify == config.VerifyEach {
		if err := s.exactStep(); err != nil {
			return err
		}
		if err := s.worker.observe(steps, s.checkedSteps); err != nil {
			return err
		}
		return s.conclude()
	}
	checks := s.asked.Verify == config.VerifyEnds
	if checks {
		if err := s.extraCheckedStep(); err != nil {
			return err
		}
	}
	if err := s.prepare(); err != nil {
		return err
	}
	if err := s.worker.observe(steps, s.timedSteps); err != nil || !checks {
		return err
	}
	if err := s.checkLastTimedStep(); err != nil {
		return err
	}
	if err := s.extraCheckedStep(); err != nil {
		return err
	}
	return s.conclude()
}

// prepare gives the timed steps their inputs.
func (s *stepper) prepare() error {
	if err := s.freshInputs(); err != nil {
		return err
	}
	if err := s.checker.FillKnownOutputs(); err != nil || s.timed.dispatch {
		return err
	}
	return s.run(engine.Steps{First: unmeasured, Count: 1, Dispatch: true})
}

// timedSteps takes the warm-up and the timed steps as one batch.
func (s *stepper) timedSteps() error {
	defer threads.PauseCollector()()
	s.beginSteps(s.timed.dispatch)
	steps := engine.Steps{
		First: -s.asked.Warmup, Count: s.asked.Warmup + s.asked.Iters,
		Dispatch: s.timed.dispatch, Combine: s.timed.combine, Routing: s.nextRouting,
		LineUp: s.asked.LinesUp(), ColdCache: s.asked.Cache == config.CacheCold,
		Fault: s.worker.fault, Recorder: s.recorder, Progress: s.progress,
	}
	before := threads.Allocations()
	err := s.engine.Run(steps, s.times)
	s.worker.summary.Rank.Allocations += threads.Allocations() - before
	if s.timed.dispatch {
		s.advance(s.taken) // s.taken is less than steps.Count if a loss cut the batch short
	}
	return err
}

// beginSteps records which routings the timed steps will have. Steps that only combine all use the routing of the
// latest dispatch.
func (s *stepper) beginSteps(dispatching bool) {
	s.taken = 0
	first := s.nextRouting + s.asked.Warmup
	if dispatching {
		s.timedRouting = func(step int) int { return (first + step) % len(s.pool.Routings) }
	} else {
		latest := s.routing
		s.timedRouting = func(int) int { return latest }
	}
}

// progress shows the job that steps are being taken. It runs outside the clock, and allocates nothing.
func (s *stepper) progress(taken int) (more bool) {
	for ; s.taken < taken; s.taken++ {
		s.group.Stepped()
	}
	// A masked rank takes no part in the steps, so it needs heartbeats to know that the job is making progress.
	if s.asked.Mask != nil {
		s.group.Heartbeat()
	}
	return s.betweenSteps == nil || s.betweenSteps(taken)
}

// timedCount is how many of the steps that were taken came after the warm-up.
func (s *stepper) timedCount() int { return max(0, s.taken-s.asked.Warmup) }
