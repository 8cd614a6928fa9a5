// Every access to global memory goes through these. The stand-in driver has its own
// set, which checks each address and models what other processors may see.
#pragma once

#ifdef __CUDACC__

// load is only for memory that nobody writes while the kernel runs.
template <typename T>
INLINE T load(uint64_t address) {
	return __ldg(reinterpret_cast<const T *>(address));
}

// load_coherent is for memory that may have been written since the kernel began.
template <typename T>
INLINE T load_coherent(uint64_t address) {
	return *static_cast<const T *>(__cvta_global_to_generic(address));
}

template <typename T>
INLINE void store(uint64_t address, T value) {
	*static_cast<T *>(__cvta_global_to_generic(address)) = value;
}

// The next four are for words that another GPU or the host uses at the same time, and so
// have system scope. None is a read-modify-write, which may not be atomic across PCIe.

INLINE uint64_t load_acquire(uint64_t address) {
	uint64_t value;
	asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
	return value;
}

INLINE void store_release(uint64_t address, uint64_t value) {
	asm volatile("st.release.sys.global.u64 [%0], %1;" : : "l"(address), "l"(value) : "memory");
}

INLINE uint64_t load_relaxed(uint64_t address) {
	uint64_t value;
	asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
	return value;
}

INLINE void store_relaxed(uint64_t address, uint64_t value) {
	asm volatile("st.relaxed.sys.global.u64 [%0], %1;" : : "l"(address), "l"(value) : "memory");
}

// global_time is in nanoseconds, and the same on all multiprocessors.
INLINE uint64_t global_time() {
	uint64_t time;
	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time) : : "memory");
	return time;
}

// spin_pause ends each turn of a wait. Only the stand-in has anything to do there.
INLINE void spin_pause() {}

#endif
