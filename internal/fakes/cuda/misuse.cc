// cuda-misuse NAME commits one mistake against the stand-in driver and prints
// what came of it, so that tests can see each strictness trip.
#include <map>
#include <string>
#include <thread>

#include "grid.h"

namespace {

constexpr unsigned THREADS = 64, SIZE = THREADS * sizeof(float);

struct Args {
	uint64_t out;
};

void store_own(Args a, float value) { store(a.out + threadIdx.x * sizeof value, value); }

// Done right, these leave each thread holding its partner's number.
void shuffle(Args a) { store_own(a, __shfl_xor_sync(~0u, float(threadIdx.x), 1)); }

template <bool SYNC>
void exchange(Args a) {
	__shared__ float numbers[THREADS];
	numbers[threadIdx.x] = float(threadIdx.x);
	if (SYNC) __syncthreads();
	store_own(a, numbers[threadIdx.x ^ 32]);
}

void with_barrier(Args a) { exchange<true>(a); }
void without_barrier(Args a) { exchange<false>(a); }

void misaligned(Args a) { load<uint4>(a.out + 4); }
void outside_mask(Args) {
	if (threadIdx.x % 32 < 8) __shfl_xor_sync(0xff, 0, 8);
}
void omitted_caller(Args) { __shfl_xor_sync(0xffff, 0, 1); }
void exited_lane(Args) {
	if (threadIdx.x != 5) __shfl_xor_sync(~0u, 0, 1);
}
void two_shuffles(Args) {
	if (threadIdx.x % 2)
		__shfl_xor_sync(~0u, 0, 1);
	else
		__shfl_xor_sync(~0u, 1, 1);
}
void half_barrier(Args) {
	if (threadIdx.x < 32) __syncthreads();
}

void read_only_after_wait(Args a) {
	load_acquire(a.out);
	load<float>(a.out + 8);
}

FAKE_KERNEL(read_only_after_wait);
FAKE_KERNEL(shuffle);
FAKE_KERNEL(with_barrier);
FAKE_KERNEL(without_barrier);
FAKE_KERNEL(misaligned);
FAKE_KERNEL(outside_mask);
FAKE_KERNEL(omitted_caller);
FAKE_KERNEL(exited_lane);
FAKE_KERNEL(two_shuffles);
FAKE_KERNEL(half_barrier);

CUstream stream;
CUdeviceptr memory;
float *pinned;

void must(CUresult code) {
	if (code == CUDA_SUCCESS) return;
	const char *name;
	cuGetErrorName(code, &name);
	puts(name);
	exit(0);
}

void launch(const std::string &name, uint64_t out) {
	CUmodule module;
	CUfunction function;
	must(cuModuleLoadData(&module, (".target sm_80 .entry " + name + "(.b8 _param_0[8]) {}").c_str()));
	must(cuModuleGetFunction(&function, module, name.c_str()));
	void *parameters[] = {&out};
	must(cuLaunchKernel(function, 1, 1, 1, THREADS, 1, 1, 0, stream, parameters, nullptr));
}

void run(const std::string &name, uint64_t out) {
	launch(name, out);
	must(cuStreamSynchronize(stream));
}

void expect_partners(unsigned distance) {
	for (unsigned i = 0; i < THREADS; i++) {
		if (pinned[i] == float(i ^ distance)) continue;
		puts("wrong data");
		exit(0);
	}
}

CUipcMemHandle export_new(size_t size) {
	CUipcMemHandle handle;
	must(cuMemAlloc(&memory, size));
	must(cuIpcGetMemHandle(&handle, memory));
	return handle;
}

int copy_to_pinned(void *) {
	memcpy(pinned, fake_cuda_reach(memory, SIZE), SIZE);
	return CUDA_SUCCESS;
}

const std::map<std::string, void (*)()> cases = {
	{"right-shuffle", [] { run("shuffle", uint64_t(pinned)), expect_partners(1); }},
	{"right-barrier", [] { run("with_barrier", uint64_t(pinned)), expect_partners(32); }},
	{"right-sibling", [] {
		launch("shuffle", memory);
		must(CUresult(fake_cuda_enqueue(stream, copy_to_pinned, nullptr)));
		must(cuStreamSynchronize(stream));
		expect_partners(1);
	}},
	{"no-barrier", [] { run("without_barrier", uint64_t(pinned)), expect_partners(32); }},
	{"no-sync", [] { launch("shuffle", uint64_t(pinned)), expect_partners(1); }},
	{"host-touch", [] { *reinterpret_cast<volatile char *>(memory) = 1; }},
	{"pinned-overrun", [] { reinterpret_cast<volatile char *>(pinned)[getpagesize()] = 1; }},
	{"overrun", [] { run("shuffle", memory + 4); }},
	{"underrun", [] { run("shuffle", memory - 4); }},
	{"freed", [] { must(cuMemFree(memory)), run("shuffle", memory); }},
	{"host-pointer", [] { run("shuffle", uint64_t(new float[THREADS])); }},
	{"copy-overrun", [] { must(cuMemcpyAsync(memory + 1, CUdeviceptr(pinned), SIZE, stream)); }},
	{"misaligned", [] { run("misaligned", memory); }},
	{"outside-mask", [] { run("outside_mask", memory); }},
	{"omitted-caller", [] { run("omitted_caller", memory); }},
	{"exited-lane", [] { run("exited_lane", memory); }},
	{"two-shuffles", [] { run("two_shuffles", memory); }},
	{"half-barrier", [] { run("half_barrier", memory); }},
	{"stale-load", [] { run("read_only_after_wait", uint64_t(pinned)); }},
	{"sticky-fault", [] { launch("misaligned", memory), cuStreamSynchronize(stream), must(cuMemAlloc(&memory, 1)); }},
	{"no-context", [] {
		CUresult result;
		std::thread([&] { result = cuStreamSynchronize(stream); }).join();
		must(result);
	}},
	{"own-handle", [] { must(cuIpcOpenMemHandle(&memory, export_new(2 << 20), CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)); }},
	{"small-export", [] { export_new(SIZE); }},
	{"empty-allocation", [] { must(cuMemAlloc(&memory, 0)); }},
};

}  // namespace

int main(int argc, char **argv) {
	if (argc != 2 || !cases.count(argv[1])) {
		fputs("usage: cuda-misuse NAME\n", stderr);
		return 2;
	}
	CUcontext context;
	must(cuInit(0));
	must(cuDevicePrimaryCtxRetain(&context, 0));
	must(cuCtxSetCurrent(context));
	must(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	must(cuMemAlloc(&memory, SIZE));
	must(cuMemHostAlloc(reinterpret_cast<void **>(&pinned), SIZE, 0));
	cases.at(argv[1])();
	puts("fine");
}
