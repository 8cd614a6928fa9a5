package transport_test

import (
	"errors"
	"slices"
	"testing"

	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/device/cpu"
	"epbench/internal/engine"
	"epbench/internal/engine/builtin"
	"epbench/internal/transport"
	"epbench/internal/transport/staged"
)

const ranks = 3

// A machine says what memory its allocator hands out, and whether the second of
// its two networks is staged.
type machine struct {
	payloads, signals device.Kind
	staged            bool
}

var machines = map[string]machine{
	"CPU":                          {device.Host, device.Host, false},
	"CPU, staged":                  {device.Host, device.Host, true},
	"signals on the host":          {device.GPU, device.Host, false},
	"signals on the host, staged":  {device.GPU, device.Host, true},
	"signals on the GPU":           {device.GPU, device.GPU, false},
	"signals on the GPU, staged":   {device.GPU, device.GPU, true},
	"payloads fell back to pinned": {device.Host, device.GPU, false},
}

// live takes rank 0 through set-up, a reconnect and tear-down.
func (m machine) live(t *testing.T, refuse map[string]int) (*ledger, error) {
	t.Helper()
	l := &ledger{
		kinds:  map[device.Placement]device.Kind{device.Network: m.payloads, device.Shared: m.payloads, device.Signals: m.signals},
		refuse: refuse, calls: map[string]int{},
	}
	processor, err := cpu.Open()
	if err != nil {
		t.Fatal(err)
	}
	work, err := config.Case{Tokens: 5, Hidden: 200, TopK: 2, ExpertsPerRank: 2}.Workload(ranks)
	if err != nil {
		t.Fatal(err)
	}
	pool, err := engine.DrawPool(echo(ranks), work, device.BF16, engine.LL)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := builtin.NewPlan(echo(ranks), pool)
	if err != nil {
		t.Fatal(err)
	}
	routes := []transport.Route{{Name: "near", Open: l.opener(false), Peers: []int{1}}, {Name: "far", Open: l.opener(m.staged), Peers: []int{2}}}
	if m.staged {
		routes[1].Open = staged.Wrap(routes[1].Open)
	}

	dev := allocator{processor, l}
	fabric, err := transport.Open(echo(ranks), dev, routes)
	if err != nil {
		return l, err
	}
	exchange, err := builtin.New(plan, dev, fabric)
	if err != nil {
		return l, errors.Join(err, fabric.Close())
	}
	for _, step := range []func() error{exchange.Connect, fabric.Disconnect, exchange.Connect} {
		if err == nil {
			err = step()
		}
	}
	return l, errors.Join(err, fabric.Close(), exchange.Free(), fabric.Close())
}

func TestRegistration(t *testing.T) {
	for name, m := range machines {
		t.Run(name, func(t *testing.T) {
			l, err := m.live(t, nil)
			if broken := l.audit(); err != nil || broken != nil {
				t.Fatalf("error %v, broken rules %q", err, broken)
			}
			near, far := l.networks[0].taken, l.networks[1].taken
			if len(near) < 2 || !slices.EqualFunc(near, far, func(a, b *block) bool { return a.size == b.size && a.signals == b.signals }) {
				t.Fatalf("the networks must get the same windows, and got %d and %d", len(near), len(far))
			}
			if signals := near[0]; !signals.signals || signals.kind != m.signals || signals.size != ranks*transport.SignalStride {
				t.Errorf("the first window is %+v, want only the signals of %d ranks", *signals, ranks)
			}
			for _, payload := range near[1:] {
				if payload.signals || payload.kind != m.payloads {
					t.Errorf("a payload's window is %+v, want %s memory", *payload, m.payloads)
				}
			}
		})
	}
}

// A refusal in tear-down must not stop the rest of it either.
func TestEveryRefusalIsReportedAndLeaksNothing(t *testing.T) {
	for name, m := range machines {
		t.Run(name, func(t *testing.T) {
			good, err := m.live(t, nil)
			if err != nil {
				t.Fatal(err)
			}
			for call, times := range good.calls {
				for n := 1; n <= times; n++ {
					l, err := m.live(t, map[string]int{call: n})
					if broken := l.audit(); !errors.Is(err, errRefused) || broken != nil {
						t.Errorf("with %s %d of %d refused: error %v, broken rules %q", call, n, times, err, broken)
					}
				}
			}
		})
	}
}
