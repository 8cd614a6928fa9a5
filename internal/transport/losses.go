package transport

import (
	"errors"
	"slices"
	"time"
)

// A Lookout says which peers are lost. Only it can: to a transport, a dead peer
// looks like a cut cable, and a silent one like one that waits for a third.
type Lookout interface {
	// NextLost returns each lost peer once. Such a peer never runs again.
	NextLost() (peer int, ok bool)
}

// A doubt is a peer's failure that its death would explain.
type doubt struct {
	peer  int
	err   error
	since time.Time
}

// Survive makes waits mask the peers that the lookout gives up, and finish
// without them. A transfer that fails is an error only if its peer is still not
// lost when patience has passed.
func (f *Fabric) Survive(lookout Lookout, patience time.Duration) {
	f.lookout, f.patience = lookout, patience
}

// excuse holds back an error that a loss may yet explain.
func (f *Fabric) excuse(err error) error {
	failure, ok := errors.AsType[*PeerError](err)
	if !ok || f.lookout == nil {
		return err
	}
	if !f.masked[failure.Peer] && !slices.ContainsFunc(f.doubts, func(d doubt) bool { return d.peer == failure.Peer }) {
		f.doubts = append(f.doubts, doubt{failure.Peer, err, time.Now()})
	}
	return nil
}

// maskLost returns what is left of a round without the peers that were lost.
func (f *Fabric) maskLost(round *Round) (*Round, error) {
	for peer, ok := f.lookout.NextLost(); ok; peer, ok = f.lookout.NextLost() {
		f.SetMask(peer, true)
		round = f.withoutMasked(round)
		f.doubts = slices.DeleteFunc(f.doubts, func(d doubt) bool { return d.peer == peer })
		if f.mappers[peer] != nil {
			continue // this step's tables may still point into its memory
		}
		if err := f.drop(peer); err != nil {
			return nil, err
		}
	}
	if len(f.doubts) > 0 && time.Since(f.doubts[0].since) > f.patience {
		return nil, f.doubts[0].err
	}
	return round, nil
}
