package backends_test

import (
	"errors"
	"fmt"

	"epbench/internal/transport"
)

// lifeChecks stop a set-up half way. The checks after them show that nothing
// was spoilt for the next fabric.
var lifeChecks = []check{
	{"close twice, straight after opening", func(m *member) error {
		if err := m.open(); err != nil {
			return err
		}
		return inOrder(m.fabric.Close, m.fabric.Close)
	}},
	{"close before connecting", func(m *member) error {
		return inOrder(m.open, (&mailbox{member: m, cell: 100}).alloc, m.leave)
	}},
	{"a later transport does not start", checkFailedOpen},
	{"a later transport refuses a window", failing(saboteur{window: inbox})},
	{"a later transport does not connect", failing(saboteur{window: -1})},
	{"the job ends during Connect", checkFailedConnect},
}

var errPlanted = errors.New("planted failure")

func planted(err error) error {
	if !errors.Is(err, errPlanted) {
		return errors.Join(fmt.Errorf("want %w, got", errPlanted), err)
	}
	return nil
}

func checkFailedOpen(m *member) error {
	broken := transport.Route{Name: "broken", Open: func(transport.Env) (transport.Transport, error) { return nil, errPlanted }}
	return planted(m.openWith(m.group, m.device, append(m.routes(), broken)))
}

// A saboteur is a transport that fails to register one window, or else to connect.
type saboteur struct {
	transport.Transport
	window, next transport.Window
}

func (s *saboteur) Register(transport.Registration) (func() error, error) {
	if s.next == s.window {
		return nil, errPlanted
	}
	s.next++
	return func() error { return nil }, nil
}

func (*saboteur) Connect() error    { return errPlanted }
func (*saboteur) Disconnect() error { return nil }
func (*saboteur) Close() error      { return nil }

func failing(s saboteur) func(*member) error {
	return func(m *member) error {
		route := transport.Route{Name: "saboteur", Open: func(transport.Env) (transport.Transport, error) { return new(s), nil }}
		if err := m.openWith(m.group, m.device, append(m.routes(), route)); err != nil {
			return err
		}
		if err := planted(inOrder((&mailbox{member: m, cell: 100}).alloc, m.fabric.Connect)); err != nil {
			return err
		}
		return m.leave()
	}
}

// An endingGroup fails its collectives once it has ended.
type endingGroup struct {
	transport.Group
	ended bool
}

func (g *endingGroup) Allgather(part []byte) ([][]byte, error) {
	if g.ended {
		return nil, errPlanted
	}
	return g.Group.Allgather(part)
}

func (g *endingGroup) Alltoall(parts [][]byte) ([][]byte, error) {
	if g.ended {
		return nil, errPlanted
	}
	return g.Group.Alltoall(parts)
}

func checkFailedConnect(m *member) error {
	group := &endingGroup{Group: m.group}
	if err := m.openWith(group, m.device, m.routes()); err != nil {
		return err
	}
	group.ended = true
	// A transport that needs no collective connects all the same.
	if err := m.fabric.Connect(); err != nil && !errors.Is(err, errPlanted) {
		return err
	}
	return m.leave()
}
