package verbs

// #include "binding.h"
// #cgo noescape verbs_poll
// #cgo nocallback verbs_poll
import "C"

// Channels is how many signals with an immediate a queue tells apart.
const Channels = C.VERBS_CHANNELS

// receives is how many immediates may arrive between two polls. More are sent again.
const receives = 4 * Channels

// Immediate is the word that goes with a signal: its channel, and a hash of its stamp. It is never 0.
//
// Under adaptive routing a NIC places writes in the order in which they arrive, so a
// signal can land before the data that was posted ahead of it. But the receive that its
// immediate uses up completes only after all of that data has been placed.
func Immediate(channel int, stamp uint64) uint32 {
	const goldenRatio = 0x9e3779b97f4a7c15
	hash := uint32(stamp*goldenRatio>>32) | 1<<31
	return hash&^(Channels-1) | uint32(channel)
}

// ExpectImmediates posts the queue's receives. It must come before the peer sends one.
func (q *Queue) ExpectImmediates() error {
	for range receives {
		C.verbs_expect(q.c)
	}
	return check("post a receive on "+q.port.NIC.ID(), q.c.status)
}

// Received says whether an immediate is the latest on its channel, and polls once if it is not yet.
func (q *Queue) Received(immediate uint32) bool {
	latest := &q.c.immediates[immediate%Channels]
	if uint32(*latest) != immediate {
		C.verbs_poll(q.c)
	}
	return uint32(*latest) == immediate
}
