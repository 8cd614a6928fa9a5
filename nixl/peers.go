package nixl

/*
#include <stdlib.h>
#include "agent.h"
*/
import "C"

import (
	"fmt"
	"slices"
	"unsafe"
)

// Metadata is what a peer gives to Connect: how to reach this agent, and the
// memory registered so far.
func (a *Agent) Metadata() ([]byte, error) {
	if a.c == nil {
		return nil, errClosed
	}
	var data unsafe.Pointer
	var size C.size_t
	if err := check(C.epnixl_metadata(a.c, &data, &size), "get NIXL's metadata"); err != nil { //nolint:gocritic // of the code that cgo writes
		return nil, err
	}
	defer C.free(data)
	return C.GoBytes(data, C.int(size)), nil
}

// Connect loads a peer's Metadata and returns its rank. Disconnect a rank before
// connecting its replacement.
//
// UCX connects on the first write. Libfabric waits for the peer's Connect: here, or in
// later releases of NIXL in the first Post, for up to a minute.
func (a *Agent) Connect(metadata []byte) (peer int, err error) {
	if a.c == nil {
		return 0, errClosed
	}
	var rank C.int
	s := C.epnixl_load(a.c, unsafe.Pointer(unsafe.SliceData(metadata)), C.size_t(len(metadata)), &rank)
	if err := check(s, "load a peer's NIXL metadata"); err != nil {
		return 0, err
	}
	a.admit(int(rank))
	return int(rank), nil
}

// admit makes room for a peer's notifications now. How many one Poll finds is a
// matter of timing, so no warm-up is sure to have seen the most.
func (a *Agent) admit(peer int) {
	const notesAPeer = 8
	a.peers[peer] = true
	a.inbox = slices.Grow(a.inbox[:0], notesAPeer*len(a.peers))
}

// connected reports whether a peer's metadata is loaded. That does not say that
// the peer is alive. NIXL drops it when the peer withdraws it from etcd.
func (a *Agent) connected(peer int) bool {
	return a.c != nil && validRank(peer) && bool(C.epnixl_loaded(a.c, C.int(peer)))
}

// Disconnect abandons the unfinished writes to a peer and drops its metadata,
// if NIXL has not already. UCX keeps its side of the connection until Close: a
// descriptor over TCP, or three mappings over shared memory.
func (a *Agent) Disconnect(peer int) error {
	if err := a.usable(peer); err != nil {
		return err
	}
	C.epnixl_cancel(a.c, C.int(peer))
	delete(a.peers, peer)
	if !a.connected(peer) {
		return nil
	}
	// The etcd thread may get there first, which fails the call but is as good.
	if s := C.epnixl_invalidate(a.c, C.int(peer)); a.connected(peer) {
		return checkPeer(s, peer, "disconnect")
	}
	return nil
}

func (a *Agent) usable(peer int) error {
	if a.c == nil {
		return errClosed
	}
	if !validRank(peer) {
		return fmt.Errorf("%d is not a rank", peer)
	}
	return nil
}
