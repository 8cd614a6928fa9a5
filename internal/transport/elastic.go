package transport

import (
	"errors"
	"fmt"
	"slices"
)

// An Elastic transport connects and drops peers one at a time, in place of Connect and Disconnect, and
// survives their deaths.
type Elastic interface {
	// Admit connects some of the Env's peers. All living ranks call it together,
	// each with the peers that are new to it, if any. In the Group's collectives
	// the parts of ranks that are not there come back empty.
	Admit(peers []int) error
	// Drop abandons the transfers to and from a peer, which may be dead, and
	// disconnects it. It waits for nobody, and may be repeated. Unless the
	// transport is a Mapper it may come between two Polls of a round, which then
	// no longer lists the peer. A new process may be admitted under that number.
	Drop(peer int) error
}

// DropAll is an Elastic transport's Disconnect. It goes on past errors.
func DropAll(t Elastic, peers []int) error {
	var errs []error
	for _, peer := range peers {
		errs = append(errs, t.Drop(peer))
	}
	return errors.Join(errs...)
}

// A PeerError from Start or Poll is a failure that concerns one peer. The
// transport has carried on with the others, and may be polled again.
type PeerError struct {
	Peer int
	Err  error
}

func (e *PeerError) Error() string { return e.Err.Error() }

func (e *PeerError) Unwrap() error { return e.Err }

// ErrNotElastic is the error of a transport that can only connect all of its peers together.
var ErrNotElastic = errors.New("it cannot connect one peer at a time")

// Admit replaces Connect where ranks come and go. All living ranks call it together, each with the peers that are new
// to it, and with the same epoch, higher than any before. Peers that were never admitted are masked. Every lane starts
// again from step 0.
func (f *Fabric) Admit(peers []int, epoch uint64) error {
	if f.epoch == 0 {
		for peer := range f.masked {
			f.SetMask(peer, peer != f.group.Rank())
		}
	}
	f.epoch, f.barrier.Step = epoch, 0
	for _, t := range f.transports {
		err := ErrNotElastic
		if elastic, ok := t.Transport.(Elastic); ok {
			err = elastic.Admit(slices.DeleteFunc(slices.Clone(peers), func(peer int) bool { return !slices.Contains(t.peers, peer) }))
		}
		if err != nil {
			return &ConnectError{t.name, err}
		}
	}
	for _, peer := range peers {
		f.SetMask(peer, false)
	}
	return f.Barrier()
}

// Dismiss masks an admitted peer, and drops its connection and its mappings. No
// round may be under way on either rank.
func (f *Fabric) Dismiss(peer int) error {
	f.SetMask(peer, true)
	return f.drop(peer)
}

func (f *Fabric) drop(peer int) error {
	for _, t := range f.transports {
		if elastic, ok := t.Transport.(Elastic); ok && slices.Contains(t.peers, peer) {
			if err := elastic.Drop(peer); err != nil {
				return fmt.Errorf("disconnect rank %d from %s: %w", peer, t.name, err)
			}
		}
	}
	return nil
}
