package bench

import (
	"fmt"
	"os"

	"epbench/internal/config"
	"epbench/internal/host"
)

// letGo shows that disconnecting drops the peers, and keeps what they sent.
func (m *meter) letGo() error {
	if err := m.initialize(); err != nil {
		return err
	}
	m.strike(0)
	own := host.CurrentHoldings().Mappings
	if err := inOrder(m.exchange.Connect, m.extraCheckedStep, m.meet, m.fabric.Disconnect, m.meet); err != nil {
		return err
	}
	if left := host.CurrentHoldings().Mappings - own; left > 0 {
		return fmt.Errorf("%d of its peers' buffers are still mapped after disconnecting", left)
	}
	return inOrder(func() error { return m.checkReceived(false) }, m.destroy)
}

// countLeftovers looks for what grows with every life of the buffers. Libraries
// keep some things from the first, and may free others a little late.
func (m *meter) countLeftovers() error {
	var first host.Holdings
	for life := range 1 + m.Rounds {
		if err := inOrder(m.setUp, m.extraCheckedStep, m.tearDown); err != nil {
			return err
		}
		if life == 0 {
			first = host.CurrentHoldings()
		}
	}
	last := host.CurrentHoldings()
	for _, held := range []struct {
		what  string
		grown int64
	}{
		{"pages of pinned memory", (last.Pinned - first.Pinned) / int64(os.Getpagesize())},
		{"mappings of shared memory", last.Mappings - first.Mappings},
		{"file descriptors", last.Descriptors - first.Descriptors},
	} {
		if held.grown >= int64(m.Rounds) {
			return fmt.Errorf("%d %s were left over from creating and destroying the buffers %d times", held.grown, held.what, m.Rounds)
		}
	}
	return nil
}

// stampede has all ranks destroy their buffers at once, while still connected.
func (m *meter) stampede() error {
	end := m.destroy
	if m.Device == config.DeviceCUDA && m.Paths.MapsInside() {
		end = m.tearDown // CUDA forbids freeing what another process has open
	}
	for range m.Rounds {
		if err := inOrder(m.setUp, m.extraCheckedStep, m.meet, end); err != nil {
			return err
		}
	}
	return nil
}
