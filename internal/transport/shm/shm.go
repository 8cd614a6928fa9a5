// Package shm is the transport inside a node: each rank maps its peers' memory,
// and a signal is a store.
package shm

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"epbench/internal/device"
	"epbench/internal/transport"
)

type shm struct {
	transport.Env
	windows []*device.Region
	mapped  [][]*device.Region // by peer and window; nil where not carried or not shared
	copies  []device.Copy
}

// Open starts the transport.
func Open(env transport.Env) (transport.Transport, error) {
	return &shm{Env: env, mapped: make([][]*device.Region, env.Group.Size())}, nil
}

func (s *shm) Register(r transport.Registration) (func() error, error) {
	if r.Ordered && r.Region.Kind() != device.Host {
		return nil, errors.New("signals must be in host memory")
	}
	s.windows = append(s.windows, r.Region)
	return func() error { return nil }, nil
}

func (s *shm) Connect() error { return s.Admit(s.Peers) }

func (s *shm) Admit(peers []int) error {
	handles := make([][]byte, len(s.windows))
	for i, region := range s.windows {
		handles[i] = region.Handle()
	}
	mine, err := json.Marshal(handles)
	if err != nil {
		return err
	}
	all, err := s.Group.Allgather(mine)
	if err != nil {
		return err
	}
	for _, peer := range peers {
		if err := s.mapPeer(peer, all[peer]); err != nil {
			return fmt.Errorf("map the memory of rank %d: %w", peer, err)
		}
	}
	return nil
}

func (s *shm) mapPeer(peer int, encoded []byte) (err error) {
	var handles [][]byte
	if err := json.Unmarshal(encoded, &handles); err != nil {
		return err
	}
	s.mapped[peer] = make([]*device.Region, len(handles))
	for window, handle := range handles {
		if handle == nil {
			continue
		}
		if s.mapped[peer][window], err = s.Device.Import(handle); err != nil {
			return err
		}
	}
	return s.Group.Working()
}

func (s *shm) Disconnect() error { return transport.DropAll(s, s.Peers) }

func (s *shm) Drop(peer int) error {
	var errs []error
	for _, region := range s.mapped[peer] {
		if region != nil {
			errs = append(errs, region.Free())
		}
	}
	s.mapped[peer] = nil
	return errors.Join(errs...)
}

func (s *shm) Map(peer int, span transport.Span) (device.Ptr, error) {
	region, err := s.windowOf(peer, span)
	if err != nil {
		return 0, err
	}
	return region.Addr().Add(span.Offset), transport.Touch(s.Group, region, span, false)
}

func (s *shm) windowOf(peer int, span transport.Span) (*device.Region, error) {
	if region := s.mapped[peer][span.Window]; region != nil {
		return region, nil
	}
	return nil, fmt.Errorf("window %d of rank %d is not shared", span.Window, peer)
}

func (s *shm) Start(round *transport.Round) error {
	if err := s.copyPayloads(round); err != nil {
		return err
	}
	for i := range round.Sends {
		if regions := s.mapped[round.Sends[i].Peer]; regions != nil {
			signal(regions[transport.SignalWindow], s.Group.Rank(), round).Store(round.Stamp())
		}
	}
	return nil
}

// copyPayloads serves callers that do not use Map.
func (s *shm) copyPayloads(round *transport.Round) error {
	s.copies = s.copies[:0]
	for i := range round.Sends {
		if send := &round.Sends[i]; send.From.Size > 0 && s.mapped[send.Peer] != nil {
			to, err := s.windowOf(send.Peer, send.To)
			if err != nil {
				return err
			}
			s.copies = append(s.copies, device.Copy{
				To:   to.Addr().Add(send.To.Offset),
				From: s.windows[send.From.Window].Addr().Add(send.From.Offset),
				Size: send.From.Size,
			})
		}
	}
	if len(s.copies) == 0 {
		return nil
	}
	if err := s.Device.Copy(s.copies); err != nil {
		return err
	}
	return s.Device.Sync()
}

func (s *shm) Poll(round *transport.Round) (bool, error) {
	done := true
	for i := range round.Receives {
		if r := &round.Receives[i]; !r.Arrived && s.mapped[r.Peer] != nil {
			r.Arrived = signal(s.windows[transport.SignalWindow], r.Peer, round).Load() == round.Stamp()
			done = done && r.Arrived
		}
	}
	return done, nil
}

// signal is the word of a signal window that source writes in this round.
func signal(window *device.Region, source int, round *transport.Round) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&window.Bytes()[source*transport.SignalStride+8*round.Channel()]))
}

func (s *shm) Close() error { return nil }
