#pragma once

#include "driver.h"
#include "simt.h"

namespace fake {

constexpr unsigned MAX_BLOCK_THREADS = 1024;

// run_grid runs a kernel to its end or its first fault. It needs driver_lock.
CUresult run_grid(const Kernel &kernel, unsigned blocks, unsigned threads, const void *args);

}  // namespace fake
