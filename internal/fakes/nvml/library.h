// A stand-in for NVML, built against the real nvml.h, with the stand-in CUDA
// driver's GPUs. It lists them in the opposite order, and like the real one
// ignores CUDA_VISIBLE_DEVICES. With OLD_DRIVER it lacks the newer symbols.
//
// Of the faults in fakes.h it follows init, no-devices, mig, and integrated (as
// on GB10: no memory clock and no ECC). FAKE_GPU_FAULTS may also hold:
//
//   power-cap, thermal, hardware-thermal, power-brake
//                    that cause holds the clocks down, and its counter grows
//   brief-throttle   the power cap's counter grows, but it never holds when asked
//   boosting         the power cap's counter grows by a nanosecond at each look
//   throttled-start  the power cap's counter grows until the second look
//   slowdown         a hardware slowdown holds, which has no counter
//   corrected-ecc, uncorrected-ecc
//                    there are new errors each time someone looks
//   counter-reset    the counters are back at zero
//   nvlink-down      link 1 is inactive
//   common-nvlink-speed
//                    there is one speed for all links, and none for each
//   old-vbios        the GPUs have older firmware
//   nvml-init        NVML fails to start, though CUDA works
//   nvml-unsupported every query about a GPU answers NOT_SUPPORTED
//   gpu-lost         every query about a GPU answers GPU_IS_LOST
//
// FAKE_NVML_SICK_GPU confines those from power-cap to nvlink-down to one GPU,
// by its index on the node. FAKE_NVLINK_CLIQUE, unless 0, puts the GPUs in an
// NVLink domain that spans nodes. FAKE_NVLINKS gives each that many links of 25 GB/s.
#pragma once

#pragma GCC visibility push(default)
#include <nvml.h>
#pragma GCC visibility pop

#include "fakes.h"

enum { POWER_CAP, THERMAL, HARDWARE_THERMAL, POWER_BRAKE, CORRECTED, UNCORRECTED, COUNTERS };

struct nvmlDevice_st {
	_Atomic unsigned long long counters[COUNTERS];
};

// index_of gives a GPU's index on the node, as fake_gpu_at takes it.
int index_of(nvmlDevice_t device);

// check_whole refuses anything but a whole GPU that can answer.
nvmlReturn_t check_whole(nvmlDevice_t device);

// ENTER starts a call, and returns a failed check.
#define ENTER(check) \
	nvmlReturn_t refusal = (check); \
	if (refusal) return refusal
