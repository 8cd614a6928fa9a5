package transport

import (
	"errors"
	"slices"
	"time"
)

// A FailureDetector says which peers are lost. A transport cannot tell: to it, a dead peer looks like a
// cut cable, and a hung peer like one that waits for another rank.
type FailureDetector interface {
	// NextLost returns each lost peer once. Such a peer never runs again.
	NextLost() (peer int, ok bool)
}

// A peerFailure is a transfer error that is held back, because the peer may turn out to be lost.
type peerFailure struct {
	peer  int
	err   error
	since time.Time
}

// Survive makes waits mask the peers that the detector reports lost, and finish without them. A failed
// transfer is an error only if its peer is still not lost after the grace period.
func (f *Fabric) Survive(detector FailureDetector, gracePeriod time.Duration) {
	f.detector, f.gracePeriod = detector, gracePeriod
}

// deferPeerError holds back an error that the loss of a peer may yet explain.
func (f *Fabric) deferPeerError(err error) error {
	failure, ok := errors.AsType[*PeerError](err)
	if !ok || f.detector == nil {
		return err
	}
	if !f.masked[failure.Peer] && !slices.ContainsFunc(f.peerFailures, func(held peerFailure) bool { return held.peer == failure.Peer }) {
		f.peerFailures = append(f.peerFailures, peerFailure{failure.Peer, err, time.Now()})
	}
	return nil
}

// maskLost returns what is left of a round without the peers that were lost.
func (f *Fabric) maskLost(round *Round) (*Round, error) {
	for peer, ok := f.detector.NextLost(); ok; peer, ok = f.detector.NextLost() {
		f.SetMask(peer, true)
		round = f.withoutMasked(round)
		f.peerFailures = slices.DeleteFunc(f.peerFailures, func(held peerFailure) bool { return held.peer == peer })
		if f.mappers[peer] != nil {
			continue // this step's tables may still point into its memory
		}
		if err := f.drop(peer); err != nil {
			return nil, err
		}
	}
	if len(f.peerFailures) > 0 && time.Since(f.peerFailures[0].since) > f.gracePeriod {
		return nil, f.peerFailures[0].err
	}
	return round, nil
}
