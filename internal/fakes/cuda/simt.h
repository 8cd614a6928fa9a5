// Enough of CUDA C++ to compile a .cu file for the host. Include it first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#define __global__
#define __device__
#define __grid_constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(threads)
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
};
constexpr int WINDOWS = 256;
extern Window windows[WINDOWS];

// open_window ends the kernel if the access is misaligned or out of bounds.
void open_window(Window &window, uint64_t address, uint64_t size);

__forceinline__ char *reach(uint64_t address, uint64_t size) {
	Window &w = windows[(address >> 16) % WINDOWS];
	if (address % size != 0 || address < w.address || address - w.address + size > w.size) open_window(w, address, size);
	return w.bytes + (address - w.address);
}

// The line tells one call in the source from another.
uint32_t shuffle_xor(uint32_t mask, uint32_t value, int lanes, int line);
void barrier(int line);

}  // namespace fake

#pragma GCC visibility pop

#define FAKE_KERNEL(name) static const fake::Kernel name##_registration(#name, name)

template <typename T>
__forceinline__ T load(uint64_t address) {
	T value;
	memcpy(&value, fake::reach(address, sizeof value), sizeof value);
	return value;
}

template <typename T>
__forceinline__ void store(uint64_t address, T value) {
	memcpy(fake::reach(address, sizeof value), &value, sizeof value);
}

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

inline void __syncthreads(int line = __builtin_LINE()) { fake::barrier(line); }
