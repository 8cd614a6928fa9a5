// The inside of the stand-in CUDA driver. It is built against the real cuda.h,
// and is stricter than a GPU wherever a GPU would let a mistake pass by luck.
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <vector>

#include "fakes.h"

struct CUctx_st {
	int gpu;  // as fake_gpu_at takes it
	int retained;
	CUresult failure;  // a kernel's fault, which every later call repeats
	uint64_t allocated;
	std::set<CUstream> streams;
};

// Work that returns CUDA_ERROR_NOT_READY is run again.
struct Work {
	template <typename Function>
	Work(Function run, bool is_kernel = false) : run(std::move(run)), is_kernel(is_kernel) {}

	std::function<CUresult()> run;
	bool is_kernel;
};

struct CUstream_st {
	// Work runs only when someone waits for it, so that a missing wait shows.
	std::deque<Work> pending;
	bool capturing = false;  // pending then goes into a graph
	bool launched = false;
};

namespace fake {

extern std::recursive_mutex driver_lock;

// These are set by cuInit. A CUdevice is an index into visible_gpus.
extern bool initialised;
extern std::vector<int> visible_gpus;

CUresult check_device(CUdevice device);
int capability();

// current is the calling thread's context, or null.
CUcontext current();
CUresult check_context();
CUresult check_stream(CUstream stream);

CUresult drain(CUstream stream);
CUresult drain_context();

// count notes a driver call, for FAKE_GPU_CALLS. report_calls writes the totals out.
void count(const char *call);
void report_calls();

// complain explains a refusal on standard error, and returns its code.
CUresult complain(CUresult code, const char *format, ...) __attribute__((format(printf, 2, 3)));

}  // namespace fake

// ENTER starts a driver call: it takes the lock, and returns a failed check.
#define ENTER(check) \
	std::lock_guard<std::recursive_mutex> held(fake::driver_lock); \
	if (CUresult refusal = (check)) return refusal
