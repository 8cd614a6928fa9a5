package bench

import (
	"slices"
	"time"

	"epbench/internal/config"
)

// measurePhase takes the steps of an ordinary run among the phase's active ranks.
func (m *member) measurePhase() error {
	for _, part := range m.verified(m.phaseSteps, m.phaseSteps) {
		m.began = clock()
		if err := part(); err != nil {
			return err
		}
	}
	return nil
}

// phaseSteps is the timing loop for steps that an unplanned loss may cut short.
func (m *member) phaseSteps() error {
	times := slices.Repeat([]time.Duration{-1}, m.Iters)[:0]
	if m.Verify != config.VerifyEach {
		defer pauseCollector()()
	}
	var rows int64
	before := allocations()
	if err := m.fabric.Barrier(); err != nil {
		return err
	}
	for taken := uint64(0); taken < m.lastStep; taken++ {
		step := int(taken) - m.Warmup
		elapsed, err := m.phaseStep(step)
		if err != nil {
			return err
		}
		m.group.Stepped()
		m.noteRecovery()
		m.yieldIfDue()
		if step >= 0 {
			times, rows = append(times, elapsed), rows+m.exchange.RowsReceived()
		}
	}
	err := m.fabric.Barrier()
	if m.Verify != config.VerifyEach {
		m.summary.Rank.Allocations += allocations() - before
	}
	if m.times[stepSeries] = times; len(times) > 0 {
		m.summarizeOwn(times)
		m.summary.Rank.ReceivedRows = float64(rows) / float64(len(times))
	}
	return err
}

func (m *member) phaseStep(step int) (time.Duration, error) {
	m.began = clock()
	if m.Verify == config.VerifyEach {
		dispatch, combine, err := m.checkedStep(func() { m.strike(step) })
		return dispatch + combine, err
	}
	start := m.began
	if m.LinesUp() {
		if err := m.lineUp(); err != nil {
			return 0, err
		}
		start = clock()
	}
	m.strike(step)
	err := m.bothHalves()
	return clock() - start, err
}

func (m *member) bothHalves() error {
	if err := m.exchange.Dispatch(); err != nil {
		return err
	}
	return m.exchange.Combine()
}
