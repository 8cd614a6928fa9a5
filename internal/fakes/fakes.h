// What the stand-ins for CUDA, NCCL and NVML share. Valid C and C++.
//
// Tests steer them through the environment:
//
//   FAKE_GPU_MEMORY      bytes on each GPU, counted in each process; 80 GiB
//   FAKE_GPU_CAPABILITY  compute capability; 90
//   FAKE_GPU_CALLS       a file to which each context adds its counts of driver calls
//   FAKE_GPU_SEED        chooses the order in which a kernel's blocks run; 1
//   FAKE_GPU_NO_FENCE    the source line of an acquire or release that is to order nothing
//   FAKE_GPU_TIMER_RATE  ticks of the kernels' timer in a nanosecond; 1
//   FAKE_NCCL_VERSION    NCCL's version code; that of nccl.h
//   FAKE_GPU_FAULTS      a comma list of:
//     init            cuInit fails
//     no-devices      there are no GPUs
//     old-driver      the driver supports CUDA 11.8
//     no-jit          the driver cannot compile PTX
//     no-peer-access  no GPU can map another's memory
//     no-ipc          no memory can be exported
//     no-gpudirect    no GPUDirect RDMA and no DMA-BUF
//     unordered-rdma  a NIC's writes need a flush
//     failing-flush   a flush fails, which shows that it was called
//     integrated      the GPUs share the host's memory
//     mig             each GPU is seen through one MIG slice
//     hang            waiting for a kernel never returns
//     no-nccl-network NCCL finds no interface to meet on
#ifndef EPBENCH_FAKES_H
#define EPBENCH_FAKES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FAKE_GPUS = 8 };

typedef struct {
	const char *name;
	unsigned char uuid[16];
	char uuid_text[41];  // as NVML spells it
	unsigned pci_bus;    // in domain 0, as device 0 and function 0
	uint64_t memory;
} fake_gpu;

static inline bool fake_fault(const char *name) {
	size_t length = strlen(name);
	for (const char *at = getenv("FAKE_GPU_FAULTS"); at; at = strchr(at, ',')) {
		if (*at == ',') at++;
		if (strncmp(at, name, length) == 0 && (at[length] == ',' || at[length] == '\0')) return true;
	}
	return false;
}

static inline uint64_t fake_setting(const char *name, uint64_t otherwise) {
	const char *text = getenv(name);
	return text && *text ? strtoull(text, NULL, 0) : otherwise;
}

// fake_gpu_at describes a GPU by its index on the node, whether or not it is
// visible. Its UUID depends on the host's name, so that nodes differ.
static inline fake_gpu fake_gpu_at(int index) {
	static const unsigned buses[FAKE_GPUS] = {0x1b, 0x43, 0x52, 0x61, 0x9d, 0xc3, 0xd1, 0xdf};
	fake_gpu gpu = {"Emulated GPU", {0}, "GPU", buses[index], fake_setting("FAKE_GPU_MEMORY", 80ull << 30)};

	char host[256] = {0};
	gethostname(host, sizeof host - 1);
	const uint64_t fnv_prime = 0x100000001b3;
	uint64_t hash = 0xcbf29ce484222325;
	for (const char *c = host; *c; c++) hash = (hash ^ (unsigned char)*c) * fnv_prime;

	char *text = gpu.uuid_text + 3;
	for (int i = 0; i < 16; i++) {
		hash = (hash ^ (unsigned)i) * fnv_prime;
		gpu.uuid[i] = (unsigned char)(i == 0 ? 0xf0u + index : hash >> 32);
		if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) *text++ = '-';
		text += snprintf(text, 3, "%02x", gpu.uuid[i]);
	}
	return gpu;
}

// The rest is exported by the stand-in libcuda.so.1. A stream is a CUstream.
#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// Its presence marks the driver as the stand-in.
extern const int epbench_fake_cuda;

// fake_cuda_enqueue runs work in the stream's order, on the thread that next
// waits for or queries the stream. Both return a CUresult. Work that is
// CUDA_ERROR_NOT_READY holds up the stream and is run again; any other error
// fails the context, as a kernel's fault does.
int fake_cuda_enqueue(void *stream, int (*work)(void *), void *argument);

// fake_cuda_reach returns where the host finds size bytes of device, peer or
// pinned memory, or NULL unless they lie within one live allocation.
void *fake_cuda_reach(uint64_t address, uint64_t size);

// fake_cuda_current_gpu returns the index of the calling thread's GPU, as
// fake_gpu_at takes it, or -1 if the thread has no context.
int fake_cuda_current_gpu(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
