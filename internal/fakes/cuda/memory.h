// Allocations. A device address is never accessible: the bytes live at another
// address, which kernels and copies look up. So the host faults if it touches
// one, and a kernel's every access is checked to the byte.
#pragma once

#include "driver.h"

namespace fake {

// The real driver shares memory between processes in blocks of this size.
constexpr uint64_t IPC_BLOCK = 2 << 20;

enum class Kind { device, imported, pinned };

struct Allocation {
	Kind kind;
	uint64_t address, size;
	char *bytes;
	int file;  // the memfd behind it, or -1
	CUcontext context;
	uint64_t id;  // never reused, unlike an address
};

// map adds an allocation, backed by a file or, for -1, by fresh memory. It
// takes the file over, and returns null when memory runs out.
Allocation *map(Kind kind, uint64_t size, int file);

// unmap waits for the context's work, and removes the allocation at an address.
CUresult unmap(Kind kind, uint64_t address);

// allocation_at returns the allocation that holds an address, or null.
const Allocation *allocation_at(uint64_t address);

}  // namespace fake
