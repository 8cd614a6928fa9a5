#include "memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <map>
#include <string>

namespace fake {

static std::map<uint64_t, Allocation> allocations;

// Each allocation lies between two guards, which are whole pages everywhere.
constexpr uint64_t GUARD = 64 << 10;

static char *reserve(uint64_t size) {
	void *base = mmap(nullptr, size + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	return base == MAP_FAILED ? nullptr : static_cast<char *>(base) + GUARD;
}

static void release(const Allocation &a) {
	if (a.bytes) munmap(a.bytes - GUARD, a.size + 2 * GUARD);
	if (a.address && a.kind != Kind::pinned) munmap(reinterpret_cast<char *>(a.address - GUARD), a.size + 2 * GUARD);
	if (a.file >= 0) close(a.file);
}

Allocation *map(Kind kind, uint64_t size, int file) {
	static uint64_t last_id;
	Allocation a = {kind, 0, size, reserve(size), file, current(), ++last_id};
	a.address = uint64_t(kind == Kind::pinned ? a.bytes : reserve(size));
	int flags = MAP_FIXED | MAP_NORESERVE | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
	if (!a.bytes || !a.address || mmap(a.bytes, size, PROT_READ | PROT_WRITE, flags, file, 0) == MAP_FAILED) {
		release(a);
		return nullptr;
	}
	// New memory is not zero. Only its start is filled, so that a vast allocation costs nothing.
	if (kind != Kind::imported) memset(a.bytes, 0xa5, std::min<uint64_t>(size, 1 << 20));
	if (kind == Kind::device) a.context->allocated += size;
	return &(allocations[a.address] = a);
}

CUresult unmap(Kind kind, uint64_t address) {
	if (CUresult failure = drain_context()) return failure;
	auto found = allocations.find(address);
	if (found == allocations.end() || found->second.kind != kind) return CUDA_ERROR_INVALID_VALUE;
	if (kind == Kind::device) found->second.context->allocated -= found->second.size;
	release(found->second);
	allocations.erase(found);
	return CUDA_SUCCESS;
}

const Allocation *allocation_at(uint64_t address) {
	auto after = allocations.upper_bound(address);
	if (after == allocations.begin()) return nullptr;
	const Allocation &a = std::prev(after)->second;
	return address - a.address < a.size ? &a : nullptr;
}

static uint64_t total_memory() { return fake_gpu_at(current()->gpu).memory; }

}  // namespace fake

using namespace fake;

void *fake_cuda_reach(uint64_t address, uint64_t size) {
	std::lock_guard<std::recursive_mutex> held(driver_lock);
	const Allocation *a = allocation_at(address);
	return a && size <= a->size - (address - a->address) ? a->bytes + (address - a->address) : nullptr;
}

CUresult cuMemGetInfo(size_t *available, size_t *total) {
	ENTER(check_context());
	*total = total_memory();
	*available = *total - current()->allocated;
	return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
	ENTER(check_context());
	if (size == 0) return CUDA_ERROR_INVALID_VALUE;
	if (size > total_memory() - current()->allocated) return CUDA_ERROR_OUT_OF_MEMORY;
	int file = -1;
	if (size % IPC_BLOCK == 0) {
		file = memfd_create("fake-cuda", MFD_CLOEXEC);
		if (file < 0) return CUDA_ERROR_OUT_OF_MEMORY;
		if (ftruncate(file, off_t(size)) != 0) {
			close(file);
			return CUDA_ERROR_OUT_OF_MEMORY;
		}
	}
	const Allocation *a = map(Kind::device, size, file);
	if (!a) return CUDA_ERROR_OUT_OF_MEMORY;
	*address = a->address;
	return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
	ENTER(check_context());
	return unmap(Kind::device, address);
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned) {
	ENTER(check_context());
	if (size == 0) return CUDA_ERROR_INVALID_VALUE;
	const Allocation *a = map(Kind::pinned, size, -1);
	if (!a) return CUDA_ERROR_OUT_OF_MEMORY;
	*address = a->bytes;
	return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address) {
	ENTER(check_context());
	return unmap(Kind::pinned, uint64_t(address));
}

static bool on_gpu(const Allocation *a) { return a && a->kind != Kind::pinned; }

// An address outside every allocation is pageable host memory. As with the real
// driver, only a copy that has none, and involves the GPU, is truly deferred.
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
	ENTER(check_stream(stream));
	count("copy");
	const Allocation *target = allocation_at(to), *source = allocation_at(from);
	void *out = target ? fake_cuda_reach(to, size) : reinterpret_cast<void *>(to);
	const char *in = static_cast<char *>(source ? fake_cuda_reach(from, size) : reinterpret_cast<void *>(from));
	if (!out || !in) return complain(CUDA_ERROR_INVALID_VALUE, "a copy of %zu bytes leaves its allocation", size);

	if (on_gpu(target) && !source) {
		stream->pending.push_back([out, staged = std::string(in, size)] {
			memcpy(out, staged.data(), staged.size());
			return CUDA_SUCCESS;
		});
		return CUDA_SUCCESS;
	}
	auto copy = [=] {
		memmove(out, in, size);
		return CUDA_SUCCESS;
	};
	if (!on_gpu(target) && !on_gpu(source)) return copy();
	stream->pending.push_back(copy);
	return target ? CUDA_SUCCESS : drain(stream);
}

// UCX copies to a mapped peer with this call.
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
	ENTER(on_gpu(allocation_at(to)) && on_gpu(allocation_at(from)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE);
	return cuMemcpyAsync(to, from, size, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
	ENTER(check_stream(stream));
	void *out = fake_cuda_reach(to, size);
	if (!out) return complain(CUDA_ERROR_INVALID_VALUE, "a fill of %zu bytes leaves its allocation", size);
	stream->pending.push_back([=] {
		memset(out, value, size);
		return CUDA_SUCCESS;
	});
	return CUDA_SUCCESS;
}
