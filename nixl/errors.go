package nixl

// #include "agent.h"
import "C"

import (
	"errors"
	"fmt"
)

var errClosed = errors.New("the NIXL agent is closed")

// A PeerError is a failure that concerns one peer. The others are unaffected.
type PeerError struct {
	Peer int
	Err  error
}

func (e *PeerError) Error() string { return fmt.Sprintf("peer %d: %v", e.Peer, e.Err) }

func (e *PeerError) Unwrap() error { return e.Err }

// status is what a C call returned. The C API keeps little of the cause, which
// NIXL logs instead.
type status C.int

func (s status) Error() string {
	switch s {
	case C.CAPI_ERROR_INVALID_PARAM:
		return "NIXL refused an argument"
	case C.CAPI_ERROR_BACKEND:
		return "NIXL's backend failed"
	case C.CAPI_ERROR_NOT_FOUND:
		return "not connected, or no longer connected"
	case C.EPNIXL_NO_MEMORY:
		return "out of memory"
	case C.EPNIXL_STRANGER:
		return "it comes from another program's agent"
	case C.EPNIXL_UNREGISTERED:
		return "the source or the destination is not inside registered memory"
	}
	return fmt.Sprintf("NIXL status %d", int(s))
}

// check turns a negative status into an error that says what was tried.
func check(s C.int, tried string) error {
	if s >= 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", tried, status(s))
}

func checkPeer(s C.int, peer int, tried string) error {
	if err := check(s, tried); err != nil {
		return &PeerError{Peer: peer, Err: err}
	}
	return nil
}
