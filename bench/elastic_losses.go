package bench

import (
	"fmt"
	"slices"
	"time"

	"epbench/internal/config"
	"epbench/internal/transport"
)

// surviveKills takes the step in which the phase's victims die, and checks it.
//
// No two clocks are compared. A victim says how long after the last barrier it
// died, and a survivor counts from its own entry into that barrier, which no
// victim can have left by then. So the times err only on the long side.
func (m *member) surviveKills() error {
	if m.phase().Killed == nil {
		return nil
	}
	if err := inOrder(m.prepare, m.bothHalves, m.fabric.Barrier, m.spoilIfDoomed, m.fabric.Barrier); err != nil {
		return err
	}
	m.began = clock()
	if err := m.fabric.Barrier(); err != nil {
		return err
	}
	point := killPoints[(m.Seed+uint64(m.group.Stage))%uint64(len(killPoints))]
	if m.doomed() {
		linedUp := clock()
		m.fabric.Observer = &killer{point, func() { m.group.Die(clock() - linedUp) }}
	}
	if err := m.bothHalves(); err != nil {
		return err
	}
	m.noteRecovery()
	if m.Verify == config.VerifyOff {
		return nil
	}
	if got, want := m.exchange.RowsReceived(), m.rowsDueFrom(m.phase().Active); point == killPoints[0] && got > want {
		return fmt.Errorf("ranks %v died before announcing any rows, and yet %d came, where the others sent %d", m.phase().Killed, got, want)
	}
	return m.checkLastTimedStep()
}

func (m *member) doomed() bool { return slices.Contains(m.phase().Killed, m.group.Rank()) }

// spoilIfDoomed poisons a victim's outputs. Mapped memory outlives its owner, so
// a survivor that summed them in spite of the mask would otherwise seem right.
func (m *member) spoilIfDoomed() error {
	if !m.doomed() {
		return nil
	}
	return m.checker.Poison()
}

// A killPoint is a moment in a step.
type killPoint struct {
	lane   transport.Lane
	posted bool
}

// killPoints all come before the victim's last signal, so that no survivor can
// finish the step without masking it.
var killPoints = []killPoint{
	{transport.DispatchLane, false}, // its rows are stored, and not announced
	{transport.DispatchLane, true},  // they are on their way
	{transport.CombineLane, false},  // it has taken its peers' rows, and owes them the outputs
}

type killer struct {
	at  killPoint
	die func()
}

func (k *killer) Starting(round *transport.Round) { k.reach(killPoint{round.Lane, false}) }

func (k *killer) Polled(round *transport.Round, _ bool) { k.reach(killPoint{round.Lane, true}) }

func (k *killer) reach(point killPoint) {
	if point == k.at {
		k.die()
	}
}

// NextLost implements transport.Lookout, and times the losses on their way.
func (m *member) NextLost() (peer int, ok bool) {
	loss, ok := m.group.NextLoss()
	if !ok {
		return 0, false
	}
	struck := m.began + loss.Note
	if m.struck == 0 || struck < m.struck {
		m.struck = struck
	}
	m.keepLongest(detectSeries, clock()-struck)
	if m.NodeOf[loss.Rank] == m.NodeOf[m.group.Rank()] {
		m.keepLongest(detectOnNodeSeries, clock()-struck)
	}
	if !loss.Planned {
		// The run has failed, and survivors must agree on where to stop. They may
		// have had all of its signals for one more step than it counted, but none
		// can finish the next without hearing of this loss.
		m.lastStep = min(m.lastStep, loss.Steps+2)
	}
	return loss.Rank, true
}

// noteRecovery follows a whole step.
func (m *member) noteRecovery() {
	if m.struck != 0 {
		m.keepLongest(recoverSeries, clock()-m.struck)
		m.struck = 0
	}
}

func (m *member) keepLongest(name string, elapsed time.Duration) {
	m.times[name] = []time.Duration{slices.Max(append(m.times[name], elapsed))}
}
