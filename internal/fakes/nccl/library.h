// The inside of the stand-in NCCL. It is built against the real nccl.h, and
// refuses what the real one would answer with a hang or with damaged data.
//
// Ranks meet in a memfd, which they open through its maker's /proc. So they need
// no network, and nothing outlives them.
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#include <nccl.h>
#pragma GCC visibility pop

#include <atomic>
#include <memory>
#include <vector>

#include "fakes.h"

namespace fake {

constexpr int MAX_RANKS = 128;
constexpr uint64_t RING_SIZE = 4 << 20;

// A Channel carries one rank's messages to another, one at a time.
struct Channel {
	std::atomic<bool> sender_connected, receiver_connected;
	std::atomic<uint64_t> posted, taken;  // messages
	std::atomic<uint64_t> written, read;  // bytes
	uint64_t size;                        // of the message last posted
	char ring[RING_SIZE];
};

struct Member {
	std::atomic<int> pid;
	std::atomic<bool> joined, left;
	int ranks;
	unsigned char uuid[16];
	char host[256];
};

// A SharedFile is the memfd that all ranks map. Only the pages in use take up memory.
struct SharedFile {
	Member members[MAX_RANKS];
	Channel channels[MAX_RANKS][MAX_RANKS];  // [from][to]
};

// A CommState is one rank's state in a communicator. Queued transfers share it with the communicator, since they
// outlive an abort.
struct CommState {
	SharedFile *shared;
	int rank, ranks, gpu;
	std::atomic<ncclResult_t> failure{ncclSuccess};
	std::atomic<bool> aborted{false};
	~CommState();
};

struct Transfer {
	bool sending;
	Channel *channel;
	int peer;
	char *bytes;
	uint64_t size, moved = 0;
	bool begun = false, finished = false;
};

// A Batch is the transfers of one group, which make progress together.
struct Batch {
	std::shared_ptr<CommState> state;
	cudaStream_t stream = nullptr;
	std::vector<Transfer> transfers;
};

// launch puts a batch on its stream.
ncclResult_t launch(Batch batch);

// complain keeps the reason for a refusal for ncclGetLastError, and returns its code.
ncclResult_t complain(ncclResult_t code, const char *format, ...) __attribute__((format(printf, 2, 3)));

// block_until waits with no deadline, as the real library does.
template <typename Condition>
void block_until(Condition condition) {
	while (!condition()) usleep(500);
}

}  // namespace fake

struct ncclComm {
	std::shared_ptr<fake::CommState> state;
};
