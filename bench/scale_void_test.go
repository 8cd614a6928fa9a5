package bench

import (
	"slices"

	"epbench/internal/backends"
	"epbench/internal/device"
	"epbench/internal/transport"
)

// A void stands in for the network. Every peer answers at once, with zeros,
// which are the counts of a dispatch with no rows.
type void struct {
	group   transport.Group
	carries []bool
	windows []*device.Region
}

func openVoid(env transport.Env, _ backends.Settings) (transport.Transport, error) {
	return &void{group: env.Group, carries: env.Carries()}, nil
}

func (v *void) Register(r transport.Registration) (func() error, error) {
	v.windows = append(v.windows, r.Region)
	return func() error { return nil }, nil
}

// Connect asks as much of the job as NIXL and verbs do together: a card for all
// ranks, and an offer for each.
func (v *void) Connect() error {
	const card, offer = 2048, 512
	if _, err := v.group.Allgather(make([]byte, card)); err != nil {
		return err
	}
	_, err := v.group.Alltoall(slices.Repeat([][]byte{make([]byte, offer)}, v.group.Size()))
	return err
}

func (v *void) Poll(round *transport.Round) (bool, error) {
	for i := range round.Receives {
		if r := &round.Receives[i]; v.carries[r.Peer] && !r.Arrived {
			clear(v.windows[r.Into.Window].Bytes()[r.Into.Offset:][:r.Into.Size])
			r.Arrived = true
		}
	}
	return true, nil
}

func (*void) Start(*transport.Round) error { return nil }
func (*void) Disconnect() error            { return nil }
func (*void) Close() error                 { return nil }
