package nixl

// #include "agent.h"
import "C"

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// Etcd says where agents exchange their metadata.
type Etcd struct {
	// Endpoints are URLs, separated by commas.
	Endpoints string
	// Prefix starts every key, and keeps runs apart.
	Prefix string
	// Timeout bounds Fetch and Close, where NIXL itself would go on waiting.
	Timeout time.Duration
}

// Publish starts to store the agent's Metadata in etcd. NIXL only logs a
// failure, so it shows in the peers' Fetch.
func (a *Agent) Publish() error {
	if err := a.usesEtcd(); err != nil {
		return err
	}
	return check(C.epnixl_publish(a.c), "publish NIXL's metadata")
}

// withdraw starts to remove the agent's keys from etcd. Peers that fetched
// them are disconnected soon after.
func (a *Agent) withdraw() error {
	if err := a.usesEtcd(); err != nil {
		return err
	}
	return check(C.epnixl_withdraw(a.c), "withdraw NIXL's metadata")
}

const (
	// NIXL gives up on a key that has not appeared in 5 s, and tells nobody.
	refetchInterval = 5*time.Second + 500*time.Millisecond
	checkInterval   = 100 * time.Microsecond
)

// Fetch connects to peers by the metadata that they Publish, waiting for it.
func (a *Agent) Fetch(peers ...int) error {
	if err := a.usesEtcd(); err != nil {
		return err
	}
	deadline := time.Now().Add(a.etcd.Timeout)
	// NIXL would also fetch them one by one, but Close would then wait for each missing peer's timeout.
	for _, peer := range peers {
		if err := a.fetch(peer, deadline); err != nil {
			return err
		}
	}
	return nil
}

func (a *Agent) fetch(peer int, deadline time.Time) error {
	if err := a.usable(peer); err != nil {
		return err
	}
	a.admit(peer)
	var asked time.Time
	for !a.connected(peer) {
		if time.Now().After(deadline) {
			return &PeerError{Peer: peer, Err: fmt.Errorf(
				"no metadata from etcd at %s within %v; check that etcd answers there and that the peer is running", a.etcd.Endpoints, a.etcd.Timeout)}
		}
		if time.Since(asked) > refetchInterval {
			asked = time.Now()
			if err := checkPeer(C.epnixl_fetch(a.c, C.int(peer)), peer, "fetch metadata from etcd"); err != nil {
				return err
			}
		}
		// time.Sleep would round up to a millisecond, about as long as a fetch.
		pause := unix.NsecToTimespec(checkInterval.Nanoseconds())
		_ = unix.Nanosleep(&pause, nil)
	}
	return nil
}

func (a *Agent) usesEtcd() error {
	if a.c == nil {
		return errClosed
	}
	if a.etcd == nil {
		return errors.New("the NIXL agent was created without etcd")
	}
	return nil
}

// bound returns after the timeout even if destroy is still running. Destroy waits for every request to
// etcd, and those cannot be cancelled.
func (e *Etcd) bound(destroy func() error) error {
	done := make(chan error, 1)
	go func() { done <- destroy() }()
	select {
	case err := <-done:
		return err
	case <-time.After(e.Timeout):
		return fmt.Errorf("still waiting for etcd at %s after %v; keys may remain under %s", e.Endpoints, e.Timeout, e.Prefix)
	}
}
