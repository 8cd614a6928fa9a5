package bench

import (
	"slices"
	"time"

	"epbench/internal/backends"
	"epbench/internal/clock"
	"epbench/internal/config"
	"epbench/internal/engine"
	"epbench/internal/job"
	"epbench/internal/placement"
	"epbench/internal/verify"
	"epbench/report"
)

var elasticMode = mode{
	name: config.ModeElastic, needs: backends.Needs{Elastic: true}, ownFlag: "plan",
	check: checkElastic, footprint: withSpares, launch: launchPhases, measure: measureElastic, fill: fillElastic,
	describe: func(p *placement.Placement, c *report.Config) { c.Plan = p.Asked.Plan.String() },
}

// The series of a phase, besides its steps. Each holds one time.
const (
	initSeries         = "init"
	connectSeries      = "connect"
	disconnectSeries   = "disconnect" // from the ranks that leave after this phase
	detectSeries       = "detect"
	detectOnNodeSeries = "detect on node"
	recoverSeries      = "recover"
)

// A member is a rank's process under an elastic plan, from the phase in which it
// joins until it leaves or is killed.
type member struct {
	worker  *worker
	group   *job.Rank
	stepper *stepper
	engine  engine.Elastic
	peers   []int // the ranks that this one is connected to

	// These are for the phase under way.
	series    series
	stepLimit int           // how many steps it takes, the warm-up included
	began     time.Duration // when the current step or check began
	lostAt    time.Duration // when a peer was first lost since the last complete step, or 0
}

func measureElastic(w *worker) (series, error) {
	m, err := newMember(w)
	if err != nil {
		return nil, err
	}
	for {
		if err := m.runPhase(); err != nil {
			return nil, err
		}
		// A rank may be killed in the next phase, so it sends a complete summary after each one.
		m.stepper.report()
		encoded, err := w.encodeSummary(m.group.Rank() == m.phase().Active[0])
		if err != nil {
			return nil, err
		}
		if slices.Contains(m.leaving(), m.group.Rank()) {
			break
		}
		if err := m.group.EndStage(job.Outcome{Summary: encoded, Series: m.series}); err != nil {
			return nil, err
		}
		m.series = series{}
	}
	if err := m.stepper.engine.Destroy(); err != nil {
		return nil, err
	}
	return m.series, m.stepper.close()
}

func newMember(w *worker) (m *member, err error) {
	m = &member{worker: w, group: w.group, series: series{}}
	if m.stepper, err = newStepper(w, bothHalves); err != nil {
		return nil, err
	}
	m.stepper.betweenSteps = m.betweenSteps
	if m.engine, err = as[engine.Elastic](m.stepper); err != nil {
		return nil, err
	}
	if err := m.time(initSeries, m.stepper.initialize); err != nil {
		return nil, err
	}
	m.engine.Survive(m, job.LongestSilence(w.asked.Timeout))
	return m, nil
}

func (m *member) runPhase() error {
	if err := m.connect(); err != nil {
		return err
	}
	if err := m.surviveKills(); err != nil {
		return err
	}
	m.began = clock.Now()
	if err := m.stepper.measure(); err != nil {
		return err
	}
	m.series[stepSeries] = m.stepper.summarizeSteps()
	return m.disconnect()
}

// betweenSteps ends the phase's steps early after a loss that was not planned.
func (m *member) betweenSteps(taken int) (more bool) {
	if taken > 0 {
		m.noteRecovery()
	}
	m.began = clock.Now()
	return taken < m.stepLimit
}

func (m *member) phase() config.Phase { return m.worker.asked.Plan[m.group.Stage] }

// leaving lists the ranks for which this phase is the last.
func (m *member) leaving() []int { return m.worker.asked.Plan.Leaving(m.group.Stage + 1) }

func (m *member) time(name string, operation func() error) error {
	start := clock.Now()
	err := operation()
	m.series[name] = []time.Duration{clock.Now() - start}
	return err
}

// connect begins a phase, and connects the ranks that are new to this one.
func (m *member) connect() error {
	m.stepper.restart(m.group.Stage)
	m.stepper.checker.Tally = verify.Tally{}
	m.stepLimit = m.worker.asked.Warmup + m.worker.asked.Iters
	m.lostAt = 0
	newPeers := slices.DeleteFunc(m.phase().Ranks(), func(rank int) bool {
		return rank == m.group.Rank() || slices.Contains(m.peers, rank)
	})
	m.peers = append(m.peers, newPeers...)
	if err := m.worker.tightJobBarrier(); err != nil {
		return err
	}
	m.began = clock.Now()
	return m.time(connectSeries, func() error { return m.engine.Admit(newPeers, m.group.Stage) })
}

// disconnect drops the dead peers, and then times the dropping of those that leave. There is a barrier before and
// after, so that no rank frees memory that a peer still uses or maps.
func (m *member) disconnect() error {
	if err := m.worker.jobBarrier(); err != nil {
		return err
	}
	if err := m.dismiss(m.phase().Killed, true); err != nil {
		return err
	}
	leaving := m.leaving()
	if slices.Contains(leaving, m.group.Rank()) {
		leaving = m.phase().Active
	}
	if err := m.time(disconnectSeries, func() error { return m.dismiss(leaving, false) }); err != nil {
		return err
	}
	return m.worker.jobBarrier()
}

func (m *member) dismiss(ranks []int, lost bool) error {
	for _, rank := range ranks {
		if i := slices.Index(m.peers, rank); i >= 0 {
			m.peers = slices.Delete(m.peers, i, i+1)
			if err := m.engine.Dismiss(rank, lost); err != nil {
				return err
			}
		}
	}
	return nil
}
