package bench

import (
	"fmt"
	"slices"
	"time"

	"epbench/internal/config"
	"epbench/report"
)

var drillMode = mode{measure: withMeter((*meter).drill), fill: func(*plan, *report.Record, []summary, series) error { return nil }}

func (m *meter) drill() (series, error) {
	drill := map[string]func() error{
		config.DrillBarrier:    func() error { return inOrder(m.setUp, m.holdBarriers, m.extraCheckedStep, m.tearDown) },
		config.DrillMasks:      func() error { return inOrder(m.setUp, m.changeMasks, m.tearDown) },
		config.DrillDisconnect: m.letGo,
		config.DrillLeftovers:  m.countLeftovers,
		config.DrillStampede:   m.stampede,
	}[m.Test]
	return nil, inOrder(drill, m.conclude)
}

// setUp is also where --inject strikes.
func (m *meter) setUp() error {
	if err := m.initialize(); err != nil {
		return err
	}
	m.strike(0)
	return m.exchange.Connect()
}

func (m *meter) tearDown() error { return inOrder(m.meet, m.fabric.Disconnect, m.meet, m.destroy) }

// holdBarriers has ranks come late in turn. A rank starts its clock before a
// meeting that the late one cannot have left, so no two clocks are compared.
func (m *meter) holdBarriers() error {
	const turns, backToBack = 8, 200
	lateness := min(25*time.Millisecond, m.Timeout/4)
	for turn := range min(turns, m.group.Size()) {
		late := turn * m.group.Size() / min(turns, m.group.Size())
		start := clock()
		if err := m.meet(); err != nil {
			return err
		}
		if late == m.group.Rank() {
			pause(lateness)
		}
		if err := m.fabric.Barrier(); err != nil {
			return err
		}
		if waited := clock() - start; waited < lateness*99/100 { // two nodes' clocks may run a little apart
			return fmt.Errorf("left a barrier after %v, before rank %d came, %v late", waited, late, lateness)
		}
	}
	for range backToBack {
		if err := inOrder(m.fabric.Barrier, m.group.Working); err != nil {
			return err
		}
	}
	return nil
}

// changeMasks sets, queries and clears masks, with a checked step after each change.
func (m *meter) changeMasks() error {
	var all, odd []int
	for rank := range m.group.Size() {
		if all = append(all, rank); rank%2 == 1 {
			odd = append(odd, rank)
		}
	}
	for _, mask := range [][]int{nil, all[len(all)-1:], nil, {0}, odd, all[1:], nil} {
		m.exchange.Mask(mask)
		if slices.Contains(mask, m.group.Rank()) {
			mask = all
		}
		if got := m.exchange.Masked(); !slices.Equal(got, mask) {
			return fmt.Errorf("the masks of ranks %v were set, and those of %v were found", mask, got)
		}
		others := slices.DeleteFunc(slices.Clone(all), func(rank int) bool { return slices.Contains(mask, rank) })
		if err := inOrder(func() error { return m.stepAmong(others) }, m.meet); err != nil {
			return err
		}
	}
	return nil
}

// stepAmong takes a checked step, in which only these ranks' rows may come.
func (m *meter) stepAmong(sources []int) error {
	if err := m.extraCheckedStep(); err != nil {
		return err
	}
	if got, want := m.exchange.RowsReceived(), m.rowsDueFrom(sources); got != want {
		return fmt.Errorf("with ranks %v masked, %d rows came, and the others sent %d", m.exchange.Masked(), got, want)
	}
	return nil
}
