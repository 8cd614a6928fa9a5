//go:build !amd64 && !arm64

package cpu

func vectorKernels() []kernelSet { return nil }
