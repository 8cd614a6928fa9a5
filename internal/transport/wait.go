package transport

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// SpinPolls is how many polls come before the first yield. A wait never sleeps:
// most transports move data only while they are polled.
func (f *Fabric) SpinPolls() int {
	if f.Crowded {
		return 0
	}
	return 256
}

// Exchange starts a round and waits until its receives have arrived and its
// sends are complete, so that their sources may be written again.
func (f *Fabric) Exchange(round *Round) error {
	round = f.withoutMasked(round)
	round.epoch = f.epoch
	for i := range round.Receives {
		round.Receives[i].Arrived = false
	}
	if f.Observer != nil {
		f.Observer.Starting(round)
	}
	for _, t := range f.transports {
		if err := t.Start(round); err != nil {
			if err := f.deferPeerError(fmt.Errorf("send over %s: %w", t.name, err)); err != nil {
				return err
			}
		}
	}
	for polls := 0; ; polls++ {
		if done, err := f.poll(round); done || err != nil {
			return err
		}
		if polls < f.SpinPolls() {
			continue
		}
		if f.detector != nil {
			var err error
			if round, err = f.maskLost(round); err != nil {
				return err
			}
		}
		if err := f.group.Waiting(round.awaited()); err != nil {
			return err
		}
		// A raw system call keeps Go's scheduler out of the timed step.
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	}
}

func (f *Fabric) poll(round *Round) (bool, error) {
	all := len(f.peerFailures) == 0
	for _, t := range f.transports {
		done, err := t.Poll(round)
		if err != nil {
			return false, f.deferPeerError(fmt.Errorf("transfer over %s: %w", t.name, err))
		}
		all = all && done
	}
	if f.Observer != nil {
		f.Observer.Polled(round, all)
	}
	return all, nil
}

// An Observer follows each round of a Fabric as it happens.
type Observer interface {
	// Starting comes before the round is posted, and Polled after each poll.
	Starting(*Round)
	Polled(round *Round, done bool)
}
