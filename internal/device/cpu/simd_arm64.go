package cpu

// #include "kernels.h"
import "C"

func vectorKernels() []kernelSet { return []kernelSet{{"neon", &C.epbench_cpu_neon}} }
