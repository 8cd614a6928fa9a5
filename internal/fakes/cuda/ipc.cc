// Sharing device memory between processes, through the owner's /proc.
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <string>

#include "memory.h"

using namespace fake;

namespace {

struct Handle {
	int pid, file;
	uint64_t inode, size;
	unsigned char uuid[16];
};
static_assert(sizeof(Handle) <= sizeof(CUipcMemHandle));

bool owned_by(const Handle &h, int gpu) { return memcmp(h.uuid, fake_gpu_at(gpu).uuid, sizeof h.uuid) == 0; }

// open_file returns -1 once the owner has freed the memory, or died.
int open_file(const Handle &h) {
	std::string path = "/proc/" + std::to_string(h.pid) + "/fd/" + std::to_string(h.file);
	struct stat status;
	if (stat(path.c_str(), &status) != 0 || status.st_ino != h.inode) return -1;
	return open(path.c_str(), O_RDWR | O_CLOEXEC);
}

}  // namespace

CUresult cuIpcGetMemHandle(CUipcMemHandle *out, CUdeviceptr address) {
	ENTER(check_context());
	if (fake_fault("no-ipc")) return CUDA_ERROR_NOT_SUPPORTED;
	const Allocation *a = allocation_at(address);
	if (!a || a->kind != Kind::device || a->address != address) return CUDA_ERROR_INVALID_VALUE;
	struct stat status;
	if (a->file < 0 || fstat(a->file, &status) != 0)
		return complain(CUDA_ERROR_INVALID_VALUE, "exporting part of a 2 MiB block would expose its neighbours");

	Handle h = {getpid(), a->file, status.st_ino, a->size, {}};
	memcpy(h.uuid, fake_gpu_at(a->context->gpu).uuid, sizeof h.uuid);
	*out = {};
	memcpy(out, &h, sizeof h);
	return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle in, unsigned flags) {
	ENTER(check_context());
	Handle h;
	memcpy(&h, &in, sizeof h);
	if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) return CUDA_ERROR_INVALID_VALUE;
	if (h.pid == getpid()) return CUDA_ERROR_INVALID_CONTEXT;
	if (std::none_of(visible_gpus.begin(), visible_gpus.end(), [&](int gpu) { return owned_by(h, gpu); }))
		return CUDA_ERROR_INVALID_VALUE;
	if (!owned_by(h, current()->gpu) && fake_fault("no-peer-access")) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;

	int file = open_file(h);
	if (file < 0) return CUDA_ERROR_INVALID_HANDLE;
	const Allocation *a = map(Kind::imported, h.size, file);
	if (!a) return CUDA_ERROR_OUT_OF_MEMORY;
	*address = a->address;
	return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
	ENTER(check_context());
	return unmap(Kind::imported, address);
}
