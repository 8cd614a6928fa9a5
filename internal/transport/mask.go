package transport

import "slices"

// Masked reports whether a peer is left out of every round.
func (f *Fabric) Masked(peer int) bool { return f.masked[peer] }

// SetMask leaves a peer out of rounds, or takes it in again. It is called
// between steps, and the peer must do the same for this rank or take no steps.
func (f *Fabric) SetMask(peer int, masked bool) {
	f.masked[peer] = masked
	f.anyMasked = slices.Contains(f.masked, true)
}

// withoutMasked is the part of a round that transports get to see.
func (f *Fabric) withoutMasked(round *Round) *Round {
	if !f.anyMasked {
		return round
	}
	sends, receives := f.unmasked.Sends[:0], f.unmasked.Receives[:0]
	for _, send := range round.Sends {
		if !f.masked[send.Peer] {
			sends = append(sends, send)
		}
	}
	for _, receive := range round.Receives {
		if !f.masked[receive.Peer] {
			receives = append(receives, receive)
		}
	}
	f.unmasked = *round
	f.unmasked.Sends, f.unmasked.Receives = sends, receives
	return &f.unmasked
}
