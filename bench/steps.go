package bench

import (
	"slices"
	"time"

	"epbench/internal/config"
	"epbench/internal/ep"
	"epbench/report"
)

// stepSeries names the times of whole steps. The halves go by their modes' names.
const stepSeries = "step"

// A meter takes a rank's measurements. The dispatch, combine and e2e modes
// differ only in which halves of a step it times.
type meter struct {
	*worker
	injector
	dispatches, combines bool
	checker              *ep.Checker
	tally                ep.Tally

	dispatchTimes, combineTimes []time.Duration
	routingUses                 []int64
	rowsReceived                int64
	firstStep                   time.Duration
}

func newMeter(w *worker) *meter {
	w.summary.RowsByRouting = make([]int64, w.Work.PoolSize())
	return &meter{
		worker: w, injector: newInjector(w.Inject, w.group.Rank()),
		dispatches: w.Mode != config.ModeCombine, combines: w.Mode != config.ModeDispatch,
		routingUses: make([]int64, w.Work.PoolSize()),
	}
}

func (m *meter) measureSteps() (map[string][]time.Duration, error) {
	if err := m.initialize(); err != nil {
		return nil, err
	}
	diagnostician, err := m.newDiagnostician()
	if err != nil {
		return nil, err
	}
	// Not zeros, which the kernel would supply only when first written.
	m.dispatchTimes, m.combineTimes = slices.Repeat([]time.Duration{-1}, m.Iters), slices.Repeat([]time.Duration{-1}, m.Iters)
	steps := m.verified(m.counted(m.Warmup+m.Iters, m.timedSteps), m.counted(m.Warmup+m.Iters, m.checkedSteps))
	if m.sitsOut() {
		steps = []func() error{m.sitOut}
	}
	// A rank frees its memory only once no peer uses it, and then none maps it.
	finish := []func() error{m.timeKernels, diagnostician.diagnose, m.meet, m.fabric.Disconnect, m.meet, m.destroy}
	if err := inOrder(slices.Concat([]func() error{m.exchange.Connect}, steps, finish)...); err != nil {
		return nil, err
	}
	return m.summarize(), nil
}

// verified sets the checks that --verify asks for round a loop of timed steps, or
// takes the loop whose every step is checked.
func (m *meter) verified(timed, checked func() error) []func() error {
	return map[string][]func() error{
		config.VerifyOff:  {m.prepare, timed},
		config.VerifyEnds: {m.extraCheckedStep, m.prepare, timed, m.checkLastTimedStep, m.extraCheckedStep, m.conclude},
		config.VerifyEach: {checked, m.conclude},
	}[m.Verify]
}

// initialize gives the new buffers a checker, which adds to the same tally.
func (m *meter) initialize() error {
	if err := m.worker.initialize(); err != nil {
		return err
	}
	m.checker = ep.NewChecker(m.exchange)
	m.checker.Tally = m.tally
	return nil
}

// destroy keeps the tally.
func (m *meter) destroy() error {
	m.tally = m.checker.Tally
	return m.worker.destroy()
}

// prepare gives the timed steps their inputs.
func (m *meter) prepare() error {
	err := inOrder(m.fabric.Barrier, m.checker.Poison, m.checker.FreshPayload, m.checker.FillKnownOutputs, m.fabric.Barrier)
	if err != nil || m.dispatches {
		return err
	}
	return m.exchange.Dispatch()
}

// timedSteps is the timing loop. The warm-up steps are those numbered below 0.
func (m *meter) timedSteps() error {
	defer pauseCollector()()
	before, linesUp := allocations(), m.LinesUp()
	if err := m.fabric.Barrier(); err != nil {
		return err
	}
	for step := -m.Warmup; step < m.Iters; step++ {
		if linesUp {
			if err := m.lineUp(); err != nil {
				return err
			}
		}
		start := clock()
		m.strike(step)
		middle := start
		if m.dispatches {
			if err := m.exchange.Dispatch(); err != nil {
				return err
			}
			middle = clock()
		}
		end := middle
		if m.combines {
			if err := m.exchange.Combine(); err != nil {
				return err
			}
			end = clock()
		}
		m.note(step, middle-start, end-middle)
	}
	// Whatever comes next must not take a core from a peer's last step.
	err := m.fabric.Barrier()
	m.summary.Rank.Allocations = allocations() - before
	return err
}

// lineUp is the untimed start of a step.
func (m *meter) lineUp() error {
	if m.Cache == config.CacheCold {
		// Not while a peer is still being timed, on the cache and memory that we share.
		if err := m.fabric.Barrier(); err != nil {
			return err
		}
		if err := m.device.EvictCache(); err != nil {
			return err
		}
	}
	return m.fabric.Barrier()
}

func (m *meter) note(step int, dispatch, combine time.Duration) {
	m.group.Stepped()
	m.yieldIfDue()
	m.reassureMasked()
	m.noteIfFirst(dispatch, combine)
	if step >= 0 {
		m.dispatchTimes[step], m.combineTimes[step] = dispatch, combine
		m.routingUses[m.exchange.Routing()]++
		m.rowsReceived += m.exchange.RowsReceived()
		m.summary.RowsByRouting[m.exchange.Routing()] += m.exchange.RowsReceived()
	}
}

// noteIfFirst keeps the time of the first step after connecting, whatever its kind.
func (m *meter) noteIfFirst(dispatch, combine time.Duration) {
	if m.firstStep == 0 {
		m.firstStep = m.stepTime(dispatch, combine)
	}
}

// stepTime counts the halves that the mode times.
func (m *meter) stepTime(dispatch, combine time.Duration) (step time.Duration) {
	if m.dispatches {
		step += dispatch
	}
	if m.combines {
		step += combine
	}
	return step
}

func (m *meter) stepTimes() []time.Duration {
	steps := make([]time.Duration, m.Iters)
	for i := range steps {
		steps[i] = m.stepTime(m.dispatchTimes[i], m.combineTimes[i])
	}
	return steps
}

func (m *meter) summarize() map[string][]time.Duration {
	steps := m.stepTimes()
	series := map[string][]time.Duration{stepSeries: steps, firstPrefix + stepSeries: {m.firstStep}}
	if m.dispatches {
		series[config.ModeDispatch] = m.dispatchTimes
	}
	if m.combines {
		series[config.ModeCombine] = m.combineTimes
	}

	m.summarizeOwn(steps)
	m.summary.Rank.ReceivedRows = float64(m.rowsReceived) / float64(m.Iters)
	m.summary.Bytes = m.traffic()
	return series
}

func (m *meter) summarizeOwn(times []time.Duration) {
	own := report.Summarize(times, time.Microsecond)
	m.summary.Rank.MeanMicros, m.summary.Rank.P50Micros = own.Mean, own.P50
}
