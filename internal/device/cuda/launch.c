#include "launch.h"

#define TRY(call) \
	do { \
		CUresult result = (call); \
		if (result != CUDA_SUCCESS) return result; \
	} while (0)

CUresult cuda_enqueue(cuda_launch l, void *args) {
	if (l.table_size > 0) TRY(dl_cuMemcpyAsync(l.table, l.pinned_table, l.table_size, l.stream));
	if (l.start) {
		TRY(dl_cuMemsetD8Async(l.fill, 0x5a, l.fill_size, l.stream));
		TRY(dl_cuEventRecord(l.start, l.stream));
	}
	TRY(dl_cuLaunchKernel(l.kernel, l.blocks, 1, 1, l.threads, 1, 1, 0, l.stream, &args, NULL));
	if (l.end) TRY(dl_cuEventRecord(l.end, l.stream));
	return CUDA_SUCCESS;
}

// The first wait is for a copy between two host addresses, which the driver
// may make at once.
static CUresult copy_now(CUstream stream, CUdeviceptr to, CUdeviceptr from, size_t size) {
	TRY(dl_cuStreamSynchronize(stream));
	if (size == 0) return CUDA_SUCCESS;
	TRY(dl_cuMemcpyAsync(to, from, size, stream));
	return dl_cuStreamSynchronize(stream);
}

CUresult cuda_write(CUstream stream, CUdeviceptr to, const void *from, size_t size) {
	return copy_now(stream, to, (uintptr_t)from, size);
}

CUresult cuda_read(CUstream stream, void *to, CUdeviceptr from, size_t size) {
	return copy_now(stream, (uintptr_t)to, from, size);
}
