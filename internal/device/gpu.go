package device

import "time"

// Info describes a GPU that this process can see, whoever made it.
type Info struct {
	Ordinal       int    // among the visible GPUs; NVML counts differently
	UUID          string // as NVML spells it: "GPU-…", or "MIG-…" for a slice
	PCIAddress    string // as sysfs spells it: "0000:1b:00.0"
	Name          string
	Memory        int64 // bytes in all
	Capability    int   // compute capability: 90 for 9.0
	Integrated    bool  // its memory is the host's
	GPUDirectRDMA bool  // the driver lets a NIC reach its memory
	DMABuf        bool  // the driver exports its memory as DMA-BUFs
}

// A KernelTimer is a Device that can time its kernels on a clock of its own.
type KernelTimer interface {
	// TimeKernels turns the timing of Scatter and Reduce on or off.
	TimeKernels(on bool)
	// KernelTimes returns how long the last timed launch of each kernel ran.
	KernelTimes() (scatter, reduce time.Duration, err error)
	// TimeCopy times the driver's own copy of size bytes within the device.
	TimeCopy(size int64) (time.Duration, error)
}
