package nixl

// #include "agent.h"
import "C"

import (
	"fmt"
	"unsafe"
)

// A Note is the content of a notification. Its meaning is the caller's.
type Note [16]byte

// A Write copies a span to a peer, and then notifies it. A Note arrives after
// the bytes of its own Write, but may overtake earlier Writes and their Notes.
type Write struct {
	Peer int
	// Local and Remote each start a span inside one registration.
	Local, Remote Address
	// Size is in bytes. At 0 only the Note is sent.
	Size int64
	// Piece cuts the span into descriptors of this many bytes. At 0 it is one.
	Piece int64
	Note  Note
}

// A Notification says that a peer's Write has landed.
type Notification struct {
	Peer int
	Note Note
}

// Post starts a batch of writes. Their sources must stay unchanged until Poll
// has seen them complete. A write that fails does not hold up the rest: the
// first failure is returned as a *PeerError, and Poll returns any others.
//
// Post and Poll each cross into C once, and once warm they allocate nothing.
func (a *Agent) Post(writes []Write) error {
	if a.c == nil {
		return errClosed
	}
	a.writes = a.writes[:0]
	for i := range writes {
		w := &writes[i]
		if !validRank(w.Peer) || w.Size < 0 || w.Piece < 0 {
			return fmt.Errorf("cannot write %d bytes in pieces of %d to peer %d; nothing was posted", w.Size, w.Piece, w.Peer)
		}
		a.writes = append(a.writes, C.epnixl_write{
			peer:   C.int(w.Peer),
			local:  w.Local.toC(),
			remote: w.Remote.toC(),
			size:   C.uint64_t(w.Size),
			piece:  C.uint64_t(w.Piece),
			note:   *(*[len(Note{})]C.uint8_t)(unsafe.Pointer(&w.Note)),
		})
	}
	return a.outcome(C.epnixl_post(a.c, unsafe.SliceData(a.writes), C.size_t(len(a.writes))), "post writes")
}

// Poll advances transfers in both directions, without waiting. It returns the
// notifications that arrived, valid until the next Poll, and how many writes
// are unfinished. Both are valid with an error: each failed write gives one
// *PeerError. Only a write of some bytes is sure to notice that a peer has
// died, so every wait needs a deadline.
func (a *Agent) Poll() (arrived []Notification, unfinished int, err error) {
	if a.c == nil {
		return nil, 0, errClosed
	}
	s := C.epnixl_poll(a.c)
	a.inbox = a.inbox[:0]
	received := unsafe.Slice(a.c.inbox, a.c.inbox_count)
	for i := range received {
		a.inbox = append(a.inbox, Notification{Peer: int(received[i].peer), Note: *(*Note)(unsafe.Pointer(&received[i].note))})
	}
	return a.inbox, int(a.c.send_count), a.outcome(s, "read a notification")
}

func (a *Agent) sends() []C.epnixl_send {
	if a.c == nil {
		return nil
	}
	return unsafe.Slice(a.c.sends, a.c.send_count)
}

func (a *Agent) outcome(s C.int, tried string) error {
	failed := &a.c.failed
	switch {
	case s < 0 || failed.status >= 0:
		return check(s, tried)
	case failed.size == 0:
		tried = "notify"
	default:
		tried = fmt.Sprintf("write %d bytes", failed.size)
	}
	peer := int(failed.peer)
	if failed.status == C.CAPI_ERROR_BACKEND {
		return &PeerError{Peer: peer, Err: fmt.Errorf("%s: the connection failed; the peer has died or cannot be reached", tried)}
	}
	return checkPeer(failed.status, peer, tried)
}
