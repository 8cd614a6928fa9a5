package bench

import (
	"fmt"
	"slices"
	"time"

	"epbench/internal/clock"
	"epbench/internal/config"
	"epbench/internal/engine"
	"epbench/internal/threads"
)

// surviveKills takes the step in which the phase's victims die, and checks it.
func (m *member) surviveKills() error {
	if m.phase().Killed == nil {
		return nil
	}
	if err := m.prepareForKills(); err != nil {
		return err
	}
	s := m.stepper
	point := engine.KillPoint((s.asked.Seed + uint64(m.group.Stage)) % uint64(engine.KillPoints))
	if err := m.takeKillStep(point); err != nil || s.asked.Verify == config.VerifyOff {
		return err
	}
	// The checker trusts the engine's list of masked ranks, so the rows are also counted here.
	got, want := s.times.Rows[s.routing], s.pool.RowsDue(s.routing, m.phase().Active)
	if point == engine.BeforeDispatchSignal && got > want {
		return fmt.Errorf("ranks %v died before announcing any rows, but %d rows arrived where the other ranks sent %d", m.phase().Killed, got, want)
	}
	return s.checkLastTimedStep()
}

// takeKillStep times detection without comparing two ranks' clocks. A victim reports how long after the
// last barrier it died. A survivor counts from its own entry into that barrier, which no victim can have
// left by then. So the times can only be too long.
func (m *member) takeKillStep(point engine.KillPoint) error {
	// Pausing waits for a collection that is under way, so all ranks do it before any starts its clock.
	defer threads.PauseCollector()()
	step := engine.Steps{First: unmeasured, Count: 1, Dispatch: true, Combine: true}
	step.Progress = func(finished int) bool {
		if finished > 0 {
			m.noteRecovery()
		} else if m.isVictim() {
			linedUp := clock.Now()
			m.engine.DieAt(point, func() { m.group.Die(clock.Now() - linedUp) })
		}
		return true
	}
	if err := m.stepper.engine.Barrier(); err != nil {
		return err
	}
	m.began = clock.Now()
	return m.stepper.runPaused(step)
}

// prepareForKills takes one whole step, so that the step of the kills is not a cold one.
func (m *member) prepareForKills() error {
	s := m.stepper
	if err := s.prepare(); err != nil {
		return err
	}
	if err := s.run(engine.Steps{First: unmeasured, Count: 1, Dispatch: true, Combine: true}); err != nil {
		return err
	}
	// Mapped memory outlives its owner. Unless a victim poisons its outputs, a survivor
	// that summed them in spite of the mask would seem right.
	if m.isVictim() {
		return s.engine.Poison()
	}
	return nil
}

func (m *member) isVictim() bool { return slices.Contains(m.phase().Killed, m.group.Rank()) }

// NextLost implements transport.FailureDetector, and records how long each loss took to detect.
func (m *member) NextLost() (peer int, ok bool) {
	loss, ok := m.group.NextLoss()
	if !ok {
		return 0, false
	}
	lostAt := m.began + loss.Note
	if m.lostAt == 0 || lostAt < m.lostAt {
		m.lostAt = lostAt
	}
	m.keepLongest(detectSeries, clock.Now()-lostAt)
	if m.worker.assignment.SharesNode(loss.Rank) {
		m.keepLongest(detectOnNodeSeries, clock.Now()-lostAt)
	}
	if !loss.Planned {
		// The run has failed, and the survivors must stop at the same step. The lost rank may have sent all its signals
		// for one step more than it counted, but no survivor can finish the step after that without learning of the
		// loss.
		m.stepLimit = min(m.stepLimit, int(loss.Steps)+2)
	}
	return loss.Rank, true
}

// noteRecovery records the time from a loss to the end of the first complete step after it.
func (m *member) noteRecovery() {
	if m.lostAt != 0 {
		m.keepLongest(recoverSeries, clock.Now()-m.lostAt)
		m.lostAt = 0
	}
}

func (m *member) keepLongest(name string, elapsed time.Duration) {
	m.series[name] = []time.Duration{slices.Max(append(m.series[name], elapsed))}
}
