package cpu

// #include "kernels.h"
import "C"

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

const simdVariable = "EPBENCH_SIMD"

// knownKernels are the kernel sets of every architecture.
var knownKernels = []string{"scalar", "avx2", "avx512", "neon"}

// A kernelSet is the inner loops for one instruction set.
type kernelSet struct {
	name  string
	loops *C.struct_kernel_set
}

// Kernels names the kernel set that Open would choose: the one in EPBENCH_SIMD,
// or else the fastest that this CPU runs.
func Kernels() (name string, err error) {
	kernels, err := chooseKernels()
	return kernels.name, err
}

// usableKernels lists the sets that this CPU runs, fastest first.
func usableKernels() []kernelSet {
	return append(vectorKernels(), kernelSet{"scalar", &C.epbench_cpu_scalar})
}

func chooseKernels() (kernelSet, error) {
	forced := os.Getenv(simdVariable)
	var usable []string
	for _, kernels := range usableKernels() {
		if forced == "" || forced == kernels.name {
			return kernels, nil
		}
		usable = append(usable, kernels.name)
	}
	problem := "no such kernels"
	if slices.Contains(knownKernels, forced) {
		problem = "this CPU lacks those instructions"
	}
	return kernelSet{}, fmt.Errorf("%s=%q: %s; unset it, or choose from: %s",
		simdVariable, forced, problem, strings.Join(usable, ", "))
}
