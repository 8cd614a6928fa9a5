package bench

import (
	"errors"
	"time"

	"epbench/internal/config"
)

// checkedSteps takes the place of the timing loop under --verify=each.
func (m *meter) checkedSteps() error {
	for step := -m.Warmup; step < m.Iters; step++ {
		dispatch, combine, err := m.checkedStep(func() { m.strike(step) })
		if err != nil {
			return err
		}
		m.note(step, dispatch, combine)
	}
	return nil
}

func (m *meter) extraCheckedStep() error {
	dispatch, combine, err := m.checkedStep(func() {})
	m.noteIfFirst(dispatch, combine)
	return err
}

// checkedStep runs both halves, whatever the mode, on a fresh payload and with
// the stand-in experts between them. It calls begin inside the clock of the
// mode's first half.
func (m *meter) checkedStep(begin func()) (dispatch, combine time.Duration, err error) {
	// The first barrier lets peers finish checking against this rank's buffers.
	if err := inOrder(m.fabric.Barrier, m.checker.Poison, m.checker.FreshPayload); err != nil {
		return 0, 0, err
	}
	beginDispatch, beginCombine := begin, func() {}
	if !m.dispatches {
		beginDispatch, beginCombine = beginCombine, beginDispatch
	}
	if dispatch, err = m.timeAlone(beginDispatch, m.exchange.Dispatch); err != nil {
		return 0, 0, err
	}
	if err := m.checkReceived(true); err != nil {
		return 0, 0, err
	}
	if combine, err = m.timeAlone(beginCombine, m.exchange.Combine); err != nil {
		return 0, 0, err
	}
	return dispatch, combine, m.checkCombined(true)
}

// timeAlone times a half between barriers, which keep peers' checks out of it.
func (m *meter) timeAlone(begin func(), half func() error) (time.Duration, error) {
	defer pauseCollector()()
	if err := m.lineUp(); err != nil {
		return 0, err
	}
	start := clock()
	begin()
	if err := half(); err != nil {
		return 0, err
	}
	elapsed := clock() - start
	return elapsed, m.fabric.Barrier()
}

func (m *meter) checkLastTimedStep() error {
	if m.dispatches {
		if err := m.checkReceived(false); err != nil {
			return err
		}
	}
	if m.combines {
		return m.checkCombined(false)
	}
	return nil
}

func (m *meter) checkReceived(runExperts bool) error {
	if m.dispatches {
		if err := m.corrupt(m.checker.CorruptReceived); err != nil {
			return err
		}
	}
	return m.checker.CheckReceived(runExperts)
}

func (m *meter) checkCombined(expertsRan bool) error {
	if err := m.corrupt(m.checker.CorruptCombined); err != nil {
		return err
	}
	return m.checker.CheckCombined(expertsRan)
}

// conclude follows the last checked step.
func (m *meter) conclude() error {
	if m.pending == config.Corrupt {
		return errors.New("--inject=corrupt found nothing to corrupt on this rank, which has no tokens and is sent no rows")
	}
	if m.Dump == "" {
		return nil
	}
	return m.checker.Dump(m.Dump)
}
