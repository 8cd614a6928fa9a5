// What a kernel sees of memory that other processors use too, and what they see of its stores.
//
// The host's own memory is too strongly ordered to show a missing fence. So once a process has
// used a flag, its kernels reach such memory through a cache that is as lazy as PTX allows. A
// store stays hidden until a release, and a line that was read stays stale until an acquire.
// The end of a kernel does neither. Both happen when the stream falls idle or does other work.
#pragma once

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(hidden)

namespace fake {

extern bool caching;

// cached returns where the cache holds bytes that lie within one line.
char *cached(char *bytes, size_t size, bool storing);

// These take the line of the access in the source, so that FAKE_GPU_NO_FENCE can disarm it.
void acquire(int line);
void release(int line);

// settle publishes all stores and forgets all lines.
void settle();

}  // namespace fake

#pragma GCC visibility pop
