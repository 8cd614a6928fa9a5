//go:build !amd64

package cpu

func vectorKernels() []kernelSet { return nil }
