// Enough of CUDA C++ to compile a .cu file for the host. Include it first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "coherence.h"

// A call to libm for each FMA is slow, but the CPU of the soft-RoCE guests has no such instruction.
#ifdef __x86_64__
#define __global__ __attribute__((target_clones("fma", "default")))
#else
#define __global__
#endif
#define __device__
#define __grid_constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one at a time

struct alignas(16) uint4 {
	uint32_t x, y, z, w;
};

// Grids and blocks have one dimension.
struct dim1 {
	uint32_t x;
};

#pragma GCC visibility push(hidden)

extern dim1 threadIdx, blockIdx, blockDim, gridDim;

namespace fake {

// A Kernel makes a function that takes one struct available by name.
struct Kernel {
	template <typename Args>
	Kernel(const char *name, void (*function)(Args))
	    : name(name), args_size(sizeof(Args)), function(reinterpret_cast<void (*)()>(function)), next(all) {
		call = [](void (*erased)(), const void *args) {
			reinterpret_cast<void (*)(Args)>(erased)(*static_cast<const Args *>(args));
		};
		all = this;
	}

	const char *name;
	size_t args_size;
	void (*function)();
	void (*call)(void (*function)(), const void *args);
	const Kernel *next;
	static inline const Kernel *all;
};

// A Window remembers an allocation that the running kernel has touched.
struct Window {
	uint64_t address, size;
	char *bytes;
	bool shared;  // with the host, a peer or a NIC
};
constexpr int WINDOWS = 256;
extern Window windows[WINDOWS];

// open_window ends the kernel if the access is misaligned or out of bounds.
void open_window(Window &window, uint64_t address, uint64_t size);

enum class Access { read_only, coherent, storing, flag };

// reach_cached is reach for shared memory, once it is cached.
char *reach_cached(char *bytes, uint64_t size, Access access);

__forceinline__ char *reach(uint64_t address, uint64_t size, Access access) {
	Window &w = windows[(address >> 16) % WINDOWS];
	if (address % size != 0 || address < w.address || address - w.address + size > w.size) open_window(w, address, size);
	char *bytes = w.bytes + (address - w.address);
	return w.shared && caching && access != Access::flag ? reach_cached(bytes, size, access) : bytes;
}

inline uint64_t *reach_flag(uint64_t address) {
	return reinterpret_cast<uint64_t *>(reach(address, sizeof(uint64_t), Access::flag));
}

// block_has_waited is set by an acquire, and cleared as each block starts.
extern bool block_has_waited;

// The line tells one call in the source from another.
uint32_t shuffle_xor(uint32_t mask, uint32_t value, int lanes, int line);
uint32_t ballot(uint32_t mask, bool vote, int line);
// barrier says whether any thread voted.
bool barrier(bool vote, int line);
// park lets everything else run, the host included.
void park();
uint64_t timer();

}  // namespace fake

#pragma GCC visibility pop

#define FAKE_KERNEL(name) static const fake::Kernel name##_registration(#name, name)

// These take the place of access.cuh.

template <typename T>
__forceinline__ T load(uint64_t address, fake::Access access = fake::Access::read_only) {
	T value;
	memcpy(&value, fake::reach(address, sizeof value, access), sizeof value);
	return value;
}

template <typename T>
__forceinline__ T load_coherent(uint64_t address) {
	return load<T>(address, fake::Access::coherent);
}

template <typename T>
__forceinline__ void store(uint64_t address, T value) {
	memcpy(fake::reach(address, sizeof value, fake::Access::storing), &value, sizeof value);
}

inline uint64_t load_relaxed(uint64_t address) { return __atomic_load_n(fake::reach_flag(address), __ATOMIC_RELAXED); }
inline void store_relaxed(uint64_t address, uint64_t value) { __atomic_store_n(fake::reach_flag(address), value, __ATOMIC_RELAXED); }

inline uint64_t load_acquire(uint64_t address, int line = __builtin_LINE()) {
	uint64_t value = load_relaxed(address);
	fake::acquire(line);
	fake::block_has_waited = true;
	return value;
}

inline void store_release(uint64_t address, uint64_t value, int line = __builtin_LINE()) {
	fake::release(line);
	store_relaxed(address, value);
}

inline uint64_t global_time() { return fake::timer(); }
inline void spin_pause() { fake::park(); }

// The rest is CUDA's own.

inline uint32_t atomicAdd(uint32_t *word, uint32_t value) { return __atomic_fetch_add(word, value, __ATOMIC_RELAXED); }
inline int __popc(uint32_t bits) { return __builtin_popcount(bits); }

inline uint4 make_uint4(uint32_t x, uint32_t y, uint32_t z, uint32_t w) { return {x, y, z, w}; }
inline float __uint_as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }
inline uint32_t __float_as_uint(float x) { return __builtin_bit_cast(uint32_t, x); }

inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }

// A GPU's arithmetic gives one NaN, whatever went in.
inline float __fmaf_rn(float a, float b, float c) {
	float result = __builtin_fmaf(a, b, c);
	return result != result ? __uint_as_float(0x7fffffff) : result;
}

// Calls to libm's versions would take most of a kernel's time.
#define fabsf __builtin_fabsf
#define fminf fake_fminf
#define fmaxf fake_fmaxf
inline float fminf(float a, float b) { return a != a ? b : b < a ? b : a; }
inline float fmaxf(float a, float b) { return a != a ? b : b > a ? b : a; }

inline float __shfl_xor_sync(uint32_t mask, float value, int lanes, int line = __builtin_LINE()) {
	return __uint_as_float(fake::shuffle_xor(mask, __float_as_uint(value), lanes, line));
}

inline uint32_t __ballot_sync(uint32_t mask, bool vote, int line = __builtin_LINE()) { return fake::ballot(mask, vote, line); }

inline void __syncthreads(int line = __builtin_LINE()) { fake::barrier(false, line); }
inline bool __syncthreads_or(bool vote, int line = __builtin_LINE()) { return fake::barrier(vote, line); }
