// Asking what a pointer is, and pinning host memory. epbench does neither, but
// UCX does both to all that it registers once the process has a context.
#include <algorithm>

#include "memory.h"

using namespace fake;

static std::set<void *> registered;

// describe gives zero for every attribute of pageable memory, where a is null.
static CUresult describe(const Allocation *a, CUpointer_attribute which, void *out) {
	switch (which) {
	case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
		*static_cast<unsigned *>(out) = !a ? 0 : a->kind == Kind::pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
		break;
	case CU_POINTER_ATTRIBUTE_CONTEXT:
		*static_cast<CUcontext *>(out) = a ? a->context : nullptr;
		break;
	case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
		*static_cast<int *>(out) = a ? int(std::find(visible_gpus.begin(), visible_gpus.end(), a->context->gpu) - visible_gpus.begin()) : 0;
		break;
	case CU_POINTER_ATTRIBUTE_IS_MANAGED:
		*static_cast<unsigned *>(out) = 0;
		break;
	case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
		*static_cast<CUmemoryPool *>(out) = nullptr;
		break;
	case CU_POINTER_ATTRIBUTE_BUFFER_ID:
		*static_cast<unsigned long long *>(out) = a ? a->id : 0;
		break;
	case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
		*static_cast<int *>(out) = a && a->kind == Kind::device && !fake_fault("no-ipc");
		break;
	case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
		*static_cast<uint64_t *>(out) = 0;
		break;
	default:
		return CUDA_ERROR_NOT_SUPPORTED;
	}
	return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *out, CUpointer_attribute which, CUdeviceptr address) {
	ENTER(check_device(0));
	const Allocation *a = allocation_at(address);
	return a ? describe(a, which, out) : CUDA_ERROR_INVALID_VALUE;
}

// Unlike the call above, this one accepts any pointer.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *which, void **out, CUdeviceptr address) {
	ENTER(check_device(0));
	for (unsigned i = 0; i < count; i++)
		if (CUresult failure = describe(allocation_at(address), which[i], out[i])) return failure;
	return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *, CUpointer_attribute which, CUdeviceptr address) {
	ENTER(check_device(0));
	return which == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS && allocation_at(address) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemGetAddressRange(CUdeviceptr *base, size_t *size, CUdeviceptr address) {
	ENTER(check_context());
	const Allocation *a = allocation_at(address);
	if (!a) return CUDA_ERROR_NOT_FOUND;
	if (base) *base = a->address;
	if (size) *size = a->size;
	return CUDA_SUCCESS;
}

// Registered memory stays out of the kernels' reach.
CUresult cuMemHostRegister(void *address, size_t size, unsigned) {
	ENTER(check_context());
	if (size == 0 || allocation_at(uint64_t(address))) return CUDA_ERROR_INVALID_VALUE;
	return registered.insert(address).second ? CUDA_SUCCESS : CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
}

CUresult cuMemHostUnregister(void *address) {
	ENTER(check_context());
	return registered.erase(address) ? CUDA_SUCCESS : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}
