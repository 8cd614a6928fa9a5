// Makes each mistake that the stand-in must catch, and prints those that it missed.
#include <thread>

#include "library.h"

static bool missed;

static void expect(bool holds, const char *what) {
	if (holds) return;
	printf("%s (last error: %s)\n", what, ncclGetLastError(nullptr));
	missed = true;
}

static void enter_gpu() {
	CUcontext context;
	expect(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context), "no GPU");
}

static void share_a_gpu() {
	ncclUniqueId id;
	ncclGetUniqueId(&id);
	ncclResult_t results[2];
	auto join = [&](int rank) {
		ncclComm_t comm;
		enter_gpu();
		results[rank] = ncclCommInitRank(&comm, 2, id, rank);
	};
	std::thread second(join, 1);
	join(0);
	second.join();
	expect(results[0] == ncclInvalidUsage && results[1] == ncclInvalidUsage, "two ranks shared a GPU");
}

int main() {
	ncclUniqueId id;
	ncclComm_t comm;
	ncclGetUniqueId(&id);
	expect(ncclCommInitRank(&comm, 1, id, 0), "a thread with no context joined");
	share_a_gpu();
	expect(!ncclCommInitRank(&comm, 1, id, 0), "no communicator");

	CUstream stream;
	CUdeviceptr address;
	void *pinned;
	char pageable[8];
	expect(!cuStreamCreate(&stream, 0) && !cuMemAlloc(&address, 16) && !cuMemHostAlloc(&pinned, 8, 0), "no memory");
	char *on_gpu = reinterpret_cast<char *>(address), *seen = static_cast<char *>(fake_cuda_reach(address, 16));
	auto send_to_self = [&](const void *from, size_t sent, size_t expected) {
		ncclGroupStart();
		ncclSend(from, sent, ncclUint8, 0, comm, stream);
		ncclRecv(on_gpu + 8, expected, ncclUint8, 0, comm, stream);
		return ncclGroupEnd();
	};
	expect(ncclSend(on_gpu, 8, ncclUint8, 0, comm, stream), "a send needed no group");
	expect(send_to_self(pinned, 8, 8), "pinned memory was sent");
	expect(send_to_self(pageable, 8, 8), "pageable memory was sent");
	expect(send_to_self(on_gpu, 9, 9), "a receive left its allocation");

	cuMemsetD8Async(address, 7, 8, stream);
	expect(!send_to_self(on_gpu, 8, 8) && seen[15] != 7, "a message arrived before the stream was waited for");
	expect(ncclCommDestroy(comm), "a busy communicator was destroyed");
	expect(!cuStreamSynchronize(stream) && seen[15] == 7, "a message left the stream's order");

	ncclResult_t failure;
	expect(!send_to_self(on_gpu, 4, 8) && cuStreamQuery(stream) == CUDA_ERROR_NOT_READY, "a short message arrived");
	expect(!ncclCommGetAsyncError(comm, &failure) && failure == ncclInvalidUsage, "a short message was not reported");
	expect(!ncclCommAbort(comm) && !cuStreamQuery(stream), "an abort left the stream held up");
	return missed;
}
