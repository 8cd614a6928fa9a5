package bench

import (
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"epbench/internal/config"
	"epbench/internal/host"
	"epbench/report"
)

// An operation is one move of the control plane.
type operation struct {
	name string // empty if it only clears the way for the next
	run  func() error
}

// operations lists a round: the least that gives the test something to time,
// and then takes it all down again.
func (m *meter) operations() []operation {
	connect := func() error { return m.exchange.Connect() }
	disconnect := func() error { return m.fabric.Disconnect() }
	var middle []operation
	if m.Test != config.TestInit {
		middle = []operation{{config.TestConnect, connect}, {config.TestDisconnect, disconnect}}
	}
	if m.Test == config.TestCycle || m.Test == config.TestReconnect {
		middle = append(middle, operation{config.TestReconnect, connect}, operation{"", disconnect})
	}
	return slices.Concat([]operation{{config.TestInit, m.initialize}}, middle, []operation{{config.TestDestroy, m.destroy}})
}

// measureControl times the control plane. The warm-up rounds are those below 0.
func (m *meter) measureControl() (map[string][]time.Duration, error) {
	m.warnOfNoData()
	series := map[string][]time.Duration{}
	totals := make([]time.Duration, m.Rounds)
	var before host.Usage
	for round := -m.Warmup; round < m.Rounds; round++ {
		if round == 0 {
			before = settledUsage()
		}
		for _, op := range m.operations() {
			elapsed, err := m.timeOperation(op, round)
			if err != nil {
				return nil, err
			}
			if !m.times(op) {
				continue
			}
			if round == -m.Warmup {
				series[firstPrefix+op.name] = []time.Duration{elapsed}
			}
			if round >= 0 {
				series[op.name] = append(series[op.name], elapsed)
				totals[round] += elapsed
			}
		}
		m.group.Stepped()
	}
	after := settledUsage()
	m.summary.Rank.Growth = &report.Growth{Memory: after.Resident - before.Resident, Descriptors: after.Descriptors - before.Descriptors}
	m.summarizeOwn(totals)
	return series, nil
}

// warnOfNoData names the flags that need a connection, in the test that makes none.
func (m *meter) warnOfNoData() {
	if m.Test != config.TestInit {
		return
	}
	if m.Inject.Kind == config.Corrupt {
		m.warn("--inject=corrupt proves nothing with --test=init, which moves no data")
	}
	if m.Dump != "" {
		m.warn("--dump writes nothing with --test=init, which moves no data")
	}
}

// settledUsage leaves out Go's garbage, whose megabytes would pass for a leak.
func settledUsage() host.Usage {
	debug.FreeOSMemory()
	return host.CurrentUsage()
}

// firstPrefix marks the series of a process's very first round, which also loads libraries.
const firstPrefix = "first "

func (m *meter) times(op operation) bool {
	return op.name != "" && (m.Test == config.TestCycle || m.Test == op.name)
}

// timeOperation also shows, after the clock, that a new connection carries data.
func (m *meter) timeOperation(op operation, round int) (time.Duration, error) {
	// A task that has waited long polls slowly, so only a second meeting ends on time.
	if err := inOrder(m.meet, m.meet); err != nil {
		return 0, err
	}
	start := clock()
	if m.times(op) {
		m.strike(round)
	}
	if err := op.run(); err != nil {
		return 0, err
	}
	elapsed := clock() - start

	last := round == m.Rounds-1
	checks := m.Verify == config.VerifyEach || m.Verify == config.VerifyEnds && (round == -m.Warmup || last)
	if !checks || op.name != config.TestConnect && op.name != config.TestReconnect {
		return elapsed, nil
	}
	err := m.extraCheckedStep()
	if err == nil && last {
		err = m.conclude()
	}
	return elapsed, err
}

func fillControl(_ *plan, r *report.Record, _ []summary, slowest series) error {
	r.ControlMillis, r.FirstControlMillis = map[string]*report.Summary{}, map[string]float64{}
	for name, times := range slowest {
		summary := report.Summarize(times, time.Millisecond)
		if operation, isFirst := strings.CutPrefix(name, firstPrefix); isFirst {
			r.FirstControlMillis[operation] = summary.Max
		} else {
			r.ControlMillis[name] = summary
		}
	}
	return nil
}
