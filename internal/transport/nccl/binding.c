#define _GNU_SOURCE
#include "binding.h"

#include <dlfcn.h>

#define DEFINE(result, symbol, parameters, arguments) \
	static void *symbol##_address; \
	result dl_##symbol parameters { return ((result(*) parameters)symbol##_address)arguments; }
NCCL_CALLS(DEFINE)

#define LIST(result, symbol, parameters, arguments) {#symbol, &symbol##_address},
nccl_symbol nccl_symbols[NCCL_SYMBOLS] = {NCCL_CALLS(LIST)};

const char *nccl_path(void) {
	Dl_info info;
	return dladdr(ncclGetVersion_address, &info) ? info.dli_fname : "";
}

ncclResult_t nccl_post(ncclComm_t comm, uintptr_t stream, const nccl_message *messages, size_t count) {
	ncclResult_t result = dl_ncclGroupStart();
	if (result != ncclSuccess) return result;
	for (const nccl_message *m = messages; m < messages + count && result == ncclSuccess; m++) {
		if (m->sending)
			result = dl_ncclSend((const void *)m->address, m->size, ncclUint8, m->peer, comm, (cudaStream_t)stream);
		else
			result = dl_ncclRecv((void *)m->address, m->size, ncclUint8, m->peer, comm, (cudaStream_t)stream);
	}
	// A group left open would swallow the thread's later calls.
	ncclResult_t ended = dl_ncclGroupEnd();
	return result != ncclSuccess ? result : ended;
}

ncclResult_t nccl_health(ncclComm_t comm) {
	ncclResult_t failure, result = dl_ncclCommGetAsyncError(comm, &failure);
	return result != ncclSuccess ? result : failure;
}
