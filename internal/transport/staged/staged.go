// Package staged carries GPU memory over a transport that can take only host
// memory, by way of a pinned mirror of each window.
package staged

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"epbench/internal/device"
	"epbench/internal/transport"
)

// Wrap returns an opener whose transport shows the inner one no GPU memory.
//
// It is never a Mapper, since kernels would reach the mirror and not the window.
// Start and Poll wait for the rank's own copies, though never for a peer. A
// transport does not say how much arrived, so unless the round has a Filled, all
// of a receive's Into is written: past a shorter send, with what the mirror last held.
func Wrap(open func(transport.Env) (transport.Transport, error)) func(transport.Env) (transport.Transport, error) {
	return func(env transport.Env) (transport.Transport, error) {
		inner, err := open(env)
		if err != nil {
			return nil, err
		}
		return &stager{Transport: inner, device: env.Device, carries: env.Carries(), copies: make([]device.Copy, 0, len(env.Peers))}, nil
	}
}

type stager struct {
	transport.Transport
	device  device.Device
	carries []bool
	windows []window

	copies    []device.Copy
	delivered bool // the round's arrivals are on the device
}

// A window has no mirror if it is in host memory.
type window struct{ region, mirror *device.Region }

// Stages marks a transport.Stager.
func (*stager) Stages() {}

func (s *stager) Register(r transport.Registration) (func() error, error) {
	w := window{region: r.Region}
	free := func() error { return nil }
	if r.Region.Kind() == device.GPU {
		var err error
		if w.mirror, err = s.device.Alloc(r.Region.Size(), device.Staging); err != nil {
			return nil, fmt.Errorf("stage through host memory: %w", err)
		}
		clear(w.mirror.Bytes()) // bytes that no send wrote may still reach the device
		r.Region, free = w.mirror, w.mirror.Free
	}
	deregister, err := s.Transport.Register(r)
	if err != nil {
		return nil, errors.Join(err, free())
	}
	s.windows = append(s.windows, w)
	return func() error { return errors.Join(deregister(), free()) }, nil
}

func (s *stager) Admit(peers []int) error {
	if inner, ok := s.Transport.(transport.Elastic); ok {
		return inner.Admit(peers)
	}
	return transport.ErrNotElastic
}

func (s *stager) Drop(peer int) error {
	if inner, ok := s.Transport.(transport.Elastic); ok {
		return inner.Drop(peer)
	}
	return transport.ErrNotElastic
}

// staging returns the copy of a span to its mirror, if it needs one.
func (s *stager) staging(peer int, span transport.Span) (c device.Copy, needed bool) {
	if !s.carries[peer] || span.Size == 0 || s.windows[span.Window].mirror == nil {
		return c, false
	}
	w := s.windows[span.Window]
	return device.Copy{To: w.mirror.Addr().Add(span.Offset), From: w.region.Addr().Add(span.Offset), Size: span.Size}, true
}

func (s *stager) Start(round *transport.Round) error {
	s.copies = s.copies[:0]
	s.delivered = false
	for i := range round.Sends {
		if c, needed := s.staging(round.Sends[i].Peer, round.Sends[i].From); needed {
			s.copies = append(s.copies, c)
		}
	}
	if err := s.copy(withoutOverlaps(s.copies)); err != nil {
		return fmt.Errorf("stage the sends: %w", err)
	}
	return s.Transport.Start(round)
}

// Poll goes on polling the inner transport after delivery, since it may owe its
// peers progress.
func (s *stager) Poll(round *transport.Round) (bool, error) {
	done, err := s.Transport.Poll(round)
	if !done || err != nil || s.delivered {
		return done, err
	}
	s.copies = s.copies[:0]
	for i := range round.Receives {
		r := &round.Receives[i]
		if c, needed := s.staging(r.Peer, r.Into); needed {
			if round.Filled != nil {
				c.Size = min(c.Size, round.Filled(r.Peer, c.To.HostBytes(c.Size)))
			}
			s.copies = append(s.copies, device.Copy{To: c.From, From: c.To, Size: c.Size})
		}
	}
	if err := s.copy(s.copies); err != nil {
		return false, fmt.Errorf("copy the arrivals to the device: %w", err)
	}
	s.delivered = true
	return true, nil
}

func (s *stager) copy(copies []device.Copy) error {
	if len(copies) == 0 {
		return nil
	}
	if err := s.device.Copy(copies); err != nil {
		return err
	}
	return s.device.Sync()
}

// withoutOverlaps merges copies in place, so that bytes which go to several
// peers cross the bus once, and no two entries write to one address.
func withoutOverlaps(copies []device.Copy) []device.Copy {
	slices.SortFunc(copies, func(a, b device.Copy) int { return cmp.Compare(a.To, b.To) })
	merged := copies[:min(1, len(copies))]
	for _, c := range copies[len(merged):] {
		if last := &merged[len(merged)-1]; c.To < last.To.Add(last.Size) {
			last.Size = max(last.Size, int64(c.To-last.To)+c.Size)
		} else {
			merged = append(merged, c)
		}
	}
	return merged
}
