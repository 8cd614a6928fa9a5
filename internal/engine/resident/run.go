package resident

import (
	"errors"

	"golang.org/x/sys/unix"

	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/transport"
)

// Run implements engine.Engine. It queues the steps a group at a time. Between groups the ranks pass an untimed
// barrier.
func (e *Engine) Run(steps engine.Steps, times *engine.Times) error {
	if err := e.setPeers(steps.Dispatch); err != nil {
		return err
	}
	// A peer may be checking for a long time, which the GPU should not have to wait out.
	if err := e.Barrier(); err != nil {
		return err
	}
	e.steps = steps
	e.before = 0
	e.reported = -1
	e.report(0)
	for e.before < steps.Count {
		count := min(steps.Count-e.before, device.GroupSteps)
		if err := e.runGroup(count, times); err != nil {
			// The GPU may be waiting, and must not be left to spin.
			return errors.Join(err, e.queue.Close())
		}
		e.report(count)
		e.before += count
	}
	return e.Barrier()
}

func (e *Engine) setPeers(dispatching bool) (err error) {
	if err := e.DescribePeers(dispatching, e.peers); err != nil {
		return err
	}
	rank := e.env.Group.Rank()
	ownFlag := transport.Span{Window: e.flags, Offset: int64(rank) * device.FlagStride, Size: device.FlagStride}
	for peer := range e.peers {
		if peer == rank || !e.peers[peer].Mapped || e.fabric.Masked(peer) {
			continue
		}
		if e.peers[peer].Flag, err = e.fabric.Map(peer, ownFlag); err != nil {
			return err
		}
	}
	return e.queue.SetPeers(e.peers)
}

// report passes on how many of the current group's steps have finished, if that has changed.
func (e *Engine) report(finished int) {
	if total := e.before + finished; total > e.reported && e.steps.Progress != nil {
		e.reported = total
		e.steps.Progress(total)
	}
}

// routing is that of a step of the current group.
func (e *Engine) routing(step int) int {
	return (e.steps.Routing + e.before + step) % len(e.env.Pool.Routings)
}

func (e *Engine) runGroup(count int, times *engine.Times) error {
	s := &e.steps
	kind := device.StepKind{
		Count: count, Dispatch: s.Dispatch, Combine: s.Combine, LineUp: s.LineUp, ColdCache: s.ColdCache,
		Held: s.Fault.ActsInSteps(),
	}
	if err := e.queue.Submit(e.NextGroup(kind, e.routing(0))); err != nil {
		return err
	}
	if err := e.serve(0, device.OpeningPhase); err != nil {
		return err
	}
	for step := range count {
		if err := e.serveStep(step, kind); err != nil {
			return err
		}
		// A doorbell that rings promptly is never polled for, so this may be the only report.
		if kind.Held || e.Relayed {
			e.report(step)
		}
		e.yielder.YieldIfDue()
	}
	if err := e.awaitIdle(); err != nil {
		return err
	}
	results, err := e.queue.Results()
	for step, result := range results {
		if s.Dispatch {
			times.NoteDispatch(s.First+e.before+step, result.Dispatch)
			times.Rows[e.routing(step)] = result.Rows
		}
		if s.Combine {
			times.NoteCombine(s.First+e.before+step, result.Combine)
		}
	}
	return err
}

func (e *Engine) serveStep(step int, kind device.StepKind) error {
	occurs := [device.Phases]bool{
		device.EvictionPhase: kind.LineUp && kind.ColdCache,
		device.LineUpPhase:   kind.LineUp,
		device.HeldPhase:     kind.Held,
		device.DispatchPhase: kind.Dispatch,
		device.CombinePhase:  kind.Combine,
	}
	for phase := range device.Phases {
		if !occurs[phase] {
			continue
		}
		if err := e.serve(step, phase); err != nil {
			return err
		}
	}
	return nil
}

// serve is the proxy: it waits for the doorbell, does the host's part of a phase, and opens
// the gate. In a phase that does not ring, that part is only to keep count.
func (e *Engine) serve(step int, phase device.Phase) error {
	if !phase.Rings(e.Relayed) {
		return e.relay(step, phase)
	}
	if err := e.awaitDoorbell(step, phase); err != nil {
		return err
	}
	if err := e.relay(step, phase); err != nil {
		return err
	}
	e.queue.OpenGate(step, phase)
	return nil
}

// relay returns once the rows from the network are visible to kernels, and those for it have left.
func (e *Engine) relay(step int, phase device.Phase) error {
	sent, received := e.queue.Rows()
	switch {
	case phase == device.HeldPhase:
		e.steps.Fault.BeginStep(e.steps.First + e.before + step)
	case phase == device.DispatchPhase:
		return e.RelayDispatch(e.routing(step), sent)
	case phase == device.CombinePhase:
		return e.RelayCombine(received)
	case e.Relayed:
		return e.Barrier()
	}
	return nil
}

// spinReads is how often the doorbell is read between two calls to the driver. That takes some tens of microseconds, so
// the doorbell seldom rings while the proxy is in the driver.
const spinReads = 1 << 15

func (e *Engine) awaitDoorbell(step int, phase device.Phase) error {
	for reads := 1; !e.queue.Rung(step, phase); reads++ {
		if reads%spinReads != 0 && !e.fabric.Crowded {
			continue
		}
		idle, err := e.poll()
		if err != nil {
			return err
		}
		if idle {
			return errors.New("the GPU ended its steps without waiting for the host")
		}
	}
	return nil
}

func (e *Engine) awaitIdle() error {
	for {
		if idle, err := e.poll(); idle || err != nil {
			return err
		}
	}
}

// poll reports the GPU's progress to the job, and never the host's own. So a rank whose GPU hangs is
// reported as unresponsive, and the ranks that wait for it are not.
func (e *Engine) poll() (idle bool, err error) {
	status, err := e.queue.Poll()
	if err != nil || status.Idle {
		return status.Idle, err
	}
	e.report(status.Finished)
	if status.Waiting {
		if err := e.env.Group.Waiting(status.Awaited); err != nil {
			return false, err
		}
	}
	_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	return false, nil
}
