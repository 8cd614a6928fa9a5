// Moving the bytes, as work on a stream. Nothing is buffered: a send finishes
// only once its receive has.
#include <algorithm>
#include <bitset>

#include "library.h"

using namespace fake;

namespace {

// ring_size is how much of the ring a message uses. A small part saves memory where there are many ranks.
// A huge message needs it all, since each refill costs a time slice on a busy machine.
uint64_t ring_size(const Transfer &t) { return t.size > 16 * RING_SIZE ? RING_SIZE : RING_SIZE / 32; }

// stretch is how many bytes can move in one piece, at a position in the ring.
uint64_t stretch(const Transfer &t, uint64_t position, uint64_t available) {
	return std::min({t.size - t.moved, available, ring_size(t) - position % ring_size(t)});
}

void send(Transfer &t) {
	Channel &c = *t.channel;
	if (!t.begun) {
		c.size = t.size;
		c.posted++;
		t.begun = true;
	}
	while (uint64_t size = stretch(t, c.written, ring_size(t) - (c.written - c.read))) {
		memcpy(c.ring + c.written % ring_size(t), t.bytes + t.moved, size);
		t.moved += size;
		c.written += size;
	}
	t.finished = c.taken == c.posted;
}

void receive(Transfer &t, CommState &state) {
	Channel &c = *t.channel;
	if (c.posted == c.taken) return;
	if (c.size != t.size) {
		state.failure = complain(ncclInvalidUsage, "rank %d sends %lu bytes, and rank %d expects %lu", t.peer, c.size, state.rank, t.size);
		return;
	}
	while (uint64_t size = stretch(t, c.read, c.written - c.read)) {
		memcpy(t.bytes + t.moved, c.ring + c.read % ring_size(t), size);
		t.moved += size;
		c.read += size;
	}
	t.finished = t.moved == t.size;
	if (t.finished) c.taken++;
}

// advance reports whether all transfers have finished. Those on one channel take turns.
bool advance(Batch &batch) {
	std::bitset<2 * MAX_RANKS> busy;
	for (Transfer &t : batch.transfers) {
		auto channel_busy = busy[2 * t.peer + t.sending];
		if (t.finished || channel_busy) continue;
		t.sending ? send(t) : receive(t, *batch.state);
		channel_busy = !t.finished;
	}
	return busy.none();
}

// As on a GPU, a failure or a dead peer holds up the stream until an abort.
int run(void *argument) {
	Batch *batch = static_cast<Batch *>(argument);
	if (!batch->state->aborted && (batch->state->failure != ncclSuccess || !advance(*batch))) return CUDA_ERROR_NOT_READY;
	delete batch;
	return CUDA_SUCCESS;
}

}  // namespace

ncclResult_t fake::launch(Batch batch) {
	Batch *queued = new Batch(std::move(batch));
	int result = fake_cuda_enqueue(queued->stream, run, queued);
	if (result == CUDA_SUCCESS) return ncclSuccess;
	delete queued;
	return complain(ncclUnhandledCudaError, "Cuda failure %d", result);
}
