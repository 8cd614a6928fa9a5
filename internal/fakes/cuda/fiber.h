// Fibers. swapcontext makes a system call each time, and is forty times slower.
#pragma once

namespace fake {

// A Fiber is the stack pointer of code that is not running.
using Fiber = void *;

// new_fiber prepares to run entry, which must not return, below stack_top.
Fiber new_fiber(char *stack_top, void (*entry)());

// switch_fiber saves the running code in *from, and resumes another.
extern "C" __attribute__((visibility("hidden"))) void switch_fiber(Fiber *from, Fiber to);

}  // namespace fake
