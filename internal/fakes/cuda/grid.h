#pragma once

#include "driver.h"
#include "simt.h"

namespace fake {

constexpr unsigned MAX_BLOCK_THREADS = 1024;

// run_grid runs a kernel to its end or its first fault. It needs driver_lock. If a block can only
// spin, it returns CUDA_ERROR_NOT_READY, and the next call with the same args carries on.
CUresult run_grid(const Kernel &kernel, unsigned blocks, unsigned threads, const void *args);

}  // namespace fake
