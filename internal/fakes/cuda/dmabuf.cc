// Exporting device memory. The descriptor is an empty file, which no NIC accepts.
#include <sys/mman.h>
#include <unistd.h>

#include "memory.h"

using namespace fake;

CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr address, size_t size, CUmemRangeHandleType type, unsigned long long flags) {
	ENTER(check_context());
	const uint64_t page = getpagesize();
	if (type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || flags != 0 || size == 0 || address % page != 0 || size % page != 0)
		return CUDA_ERROR_INVALID_VALUE;
	const Allocation *a = allocation_at(address);
	if (!a || a->kind != Kind::device || address + size > a->address + a->size) return CUDA_ERROR_INVALID_VALUE;
	*static_cast<int *>(handle) = memfd_create("dma-buf", MFD_CLOEXEC);
	return CUDA_SUCCESS;
}
