package cpu

// #include "kernels.h"
import "C"

import "golang.org/x/sys/cpu"

func vectorKernels() []kernelSet {
	var sets []kernelSet
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512BW {
		sets = append(sets, kernelSet{"avx512", &C.epbench_cpu_avx512})
	}
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		sets = append(sets, kernelSet{"avx2", &C.epbench_cpu_avx2})
	}
	return sets
}
