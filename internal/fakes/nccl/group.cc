// Collecting sends and receives into groups.
#include <utility>

#include "library.h"

using namespace fake;

namespace {

thread_local struct {
	int depth = 0;
	ncclResult_t refusal = ncclSuccess;
	Batch batch;
} group;

ncclResult_t add(bool sending, const void *buffer, size_t size, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
	if (!comm) return complain(ncclInvalidArgument, "comm argument is NULL");
	const CommState &state = *comm->state;
	Batch &batch = group.batch;
	if (state.failure != ncclSuccess) return state.failure;
	if (peer < 0 || peer >= state.ranks) return complain(ncclInvalidArgument, "invalid peer %d", peer);
	if (type != ncclInt8 && type != ncclUint8) return complain(ncclInvalidArgument, "the stand-in moves only bytes");
	if (fake_cuda_current_gpu() != state.gpu) return complain(ncclInvalidUsage, "the thread is not on the communicator's GPU");
	if (batch.state && (batch.state != comm->state || batch.stream != stream))
		return complain(ncclInvalidUsage, "the stand-in takes one communicator and one stream in a group");
	if (size == 0) return ncclSuccess;  // nothing promises that an empty message is waited for

	// Pinned memory is the kind that the host finds at its own address.
	char *bytes = static_cast<char *>(fake_cuda_reach(uint64_t(buffer), size));
	if (!bytes || bytes == buffer) return complain(ncclInvalidArgument, "%zu bytes at %p are not device memory", size, buffer);

	auto &channels = state.shared->channels;
	batch.state = comm->state;
	batch.stream = stream;
	batch.transfers.push_back({sending, sending ? &channels[state.rank][peer] : &channels[peer][state.rank], peer, bytes, size});
	return ncclSuccess;
}

// Whether a lone call deadlocks depends on what the peer does, so all are refused.
ncclResult_t add_to_group(bool sending, const void *buffer, size_t size, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
	if (group.depth == 0) return complain(ncclInvalidUsage, "outside a group, two ranks that send to each other deadlock");
	ncclResult_t result = add(sending, buffer, size, type, peer, comm, stream);
	if (result != ncclSuccess) group.refusal = result;
	return result;
}

// The first transfer to or from a peer blocks the host until the peer gets there too.
void connect(const Batch &batch) {
	for (const Transfer &t : batch.transfers) (t.sending ? t.channel->sender_connected : t.channel->receiver_connected) = true;
	for (const Transfer &t : batch.transfers) block_until([&] { return t.channel->sender_connected && t.channel->receiver_connected; });
}

}  // namespace

ncclResult_t ncclGroupStart() {
	group.depth++;
	return ncclSuccess;
}

ncclResult_t ncclSend(const void *buffer, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
	return add_to_group(true, buffer, count, type, peer, comm, stream);
}

ncclResult_t ncclRecv(void *buffer, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
	return add_to_group(false, buffer, count, type, peer, comm, stream);
}

ncclResult_t ncclGroupEnd() {
	if (group.depth == 0) return complain(ncclInvalidUsage, "ncclGroupEnd: not in a group call.");
	if (--group.depth > 0) return ncclSuccess;
	Batch batch = std::exchange(group.batch, {});
	if (ncclResult_t refusal = std::exchange(group.refusal, ncclSuccess)) return refusal;
	if (batch.transfers.empty()) return ncclSuccess;
	connect(batch);
	return launch(std::move(batch));
}
