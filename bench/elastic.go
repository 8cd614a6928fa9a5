package bench

import (
	"encoding/json"
	"slices"
	"time"

	"epbench/internal/config"
	"epbench/internal/ep"
	"epbench/internal/job"
)

// The series of a phase, besides its steps. Each holds one time.
const (
	initSeries         = "init"
	connectSeries      = "connect"
	disconnectSeries   = "disconnect" // from those that the next phase lacks
	detectSeries       = "detect"
	detectOnNodeSeries = "detect on node"
	recoverSeries      = "recover"
)

// A member is a rank's process under an elastic plan, from the phase in which it
// joins until it leaves or is killed.
type member struct {
	*meter
	peers []int // that it is connected to

	// These are for the phase under way.
	times    series
	lastStep uint64        // of those that it takes, warm-up included
	began    time.Duration // the step or check under way
	struck   time.Duration // the first loss that no step has got over yet, or 0
}

func measureElastic(w *worker) (_ series, err error) {
	self := w.group.Rank()
	if w.sizes, err = ep.NewElasticPlan(w.group, w.Work, w.DType, w.Plan.Comebacks(self, w.group.Stage)); err != nil {
		return nil, err
	}
	w.sizes.Protocol = ep.Protocol(w.Protocol)
	m := &member{meter: newMeter(w), times: series{}}
	if err := m.timed(initSeries, m.initialize); err != nil {
		return nil, err
	}
	m.fabric.Survive(m, job.LongestSilence(w.Timeout))
	for {
		if err := inOrder(m.connect, m.surviveKills, m.measurePhase, m.disconnect); err != nil {
			return nil, err
		}
		m.summarizePhase()
		if slices.Contains(m.leaving(), self) {
			return m.times, m.destroy()
		}
		encoded, err := json.Marshal(m.summary)
		if err == nil {
			err = m.group.Intermit(job.Outcome{Summary: encoded, Series: m.times})
		}
		if err != nil {
			return nil, err
		}
		m.times = series{}
	}
}

func (m *member) phase() config.Phase { return m.Plan[m.group.Stage] }

// leaving lists the ranks for which this phase is the last.
func (m *member) leaving() []int { return m.Plan.Leaving(m.group.Stage + 1) }

func (m *member) timed(name string, operation func() error) error {
	start := clock()
	err := operation()
	m.times[name] = []time.Duration{clock() - start}
	return err
}

// connect meets the ranks that are new to this one.
func (m *member) connect() error {
	m.checker.BeginPhase(m.group.Stage)
	m.lastStep, m.struck = uint64(m.Warmup+m.Iters), 0
	strangers := slices.DeleteFunc(m.phase().Ranks(), func(rank int) bool { return rank == m.group.Rank() || slices.Contains(m.peers, rank) })
	m.peers = append(m.peers, strangers...)
	// A task that has waited long polls slowly, so only a second meeting ends on time.
	if err := inOrder(m.meet, m.meet); err != nil {
		return err
	}
	m.began = clock()
	return m.timed(connectSeries, func() error { return m.exchange.Admit(strangers, m.group.Stage) })
}

// disconnect parts from the dead, and then, inside the clock, from those that
// leave. A rank frees its memory only once no peer uses it, and then none maps it.
func (m *member) disconnect() error {
	if err := m.meet(); err != nil {
		return err
	}
	leaving := m.leaving()
	if err := m.partFrom(m.phase().Killed, m.exchange.Bury); err != nil {
		return err
	}
	if slices.Contains(leaving, m.group.Rank()) {
		leaving = m.phase().Active
	}
	if err := m.timed(disconnectSeries, func() error { return m.partFrom(leaving, m.fabric.Dismiss) }); err != nil {
		return err
	}
	return m.meet()
}

func (m *member) partFrom(ranks []int, part func(peer int) error) error {
	for _, rank := range ranks {
		if i := slices.Index(m.peers, rank); i >= 0 {
			m.peers = slices.Delete(m.peers, i, i+1)
			if err := part(rank); err != nil {
				return err
			}
		}
	}
	return nil
}

// summarizePhase says all that a last summary would, since any phase may be a rank's last.
func (m *member) summarizePhase() {
	m.summary.Tally = m.checker.Tally
	m.noteProcess(m.group.Rank() == m.phase().Active[0])
}
