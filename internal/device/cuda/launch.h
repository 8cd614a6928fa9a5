// The driver calls behind one operation, gathered so that it crosses cgo once.
#ifndef EPBENCH_LAUNCH_H
#define EPBENCH_LAUNCH_H

#include "driver.h"
#include "kernels.h"

// A cuda_launch uploads a kernel's table, if it has one, and starts the kernel.
typedef struct {
	CUstream stream;
	CUfunction kernel;
	unsigned blocks, threads;
	CUdeviceptr table, pinned_table;
	size_t table_size;
	CUevent start, end;  // recorded around the kernel, unless NULL
	CUdeviceptr fill;    // overwritten ahead of start
	size_t fill_size;
} cuda_launch;

// cuda_enqueue is done with args when it returns.
CUresult cuda_enqueue(cuda_launch launch, void *args);

// These wait for the stream, copy, and wait again.
CUresult cuda_write(CUstream stream, CUdeviceptr to, const void *from, size_t size);
CUresult cuda_read(CUstream stream, void *to, CUdeviceptr from, size_t size);

#endif
