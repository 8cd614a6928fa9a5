package bench

import (
	"slices"
	"time"

	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/report"
)

// timeKernels times the kernels with CUDA events. It uses extra steps, because the events would lengthen the measured
// ones. In a run of one rank, it compares each kernel with the driver's own copy.
func (s *stepper) timeKernels() error {
	gpu, isGPU := s.worker.device.(device.KernelTimer)
	if !isGPU || s.worker.assignment.Plain {
		return nil
	}
	const steps = 5
	var scatters, reduces []time.Duration
	gpu.TimeKernels(true)
	defer gpu.TimeKernels(false)
	for range steps {
		if err := s.run(engine.Steps{First: unmeasured, Count: 1, LineUp: true, Dispatch: true, Combine: true}); err != nil {
			return err
		}
		scatter, reduce, err := gpu.KernelTimes()
		if err != nil {
			return err
		}
		scatters = append(scatters, scatter)
		reduces = append(reduces, reduce)
		if err := s.group.Working(); err != nil {
			return err
		}
	}
	// A masked rank takes the steps with the others, but its kernels move no rows.
	if s.worker.assignment.Masked() {
		return nil
	}
	scatterBytes, reduceBytes := s.kernelBytes()
	s.worker.summary.Rank.Kernels = slices.Concat(s.kernel(gpu, "scatter", scatters, scatterBytes), s.kernel(gpu, "reduce", reduces, reduceBytes))
	return nil
}

// kernelBytes is what the scatter and the last reduce read and write in a mean step of this rank.
func (s *stepper) kernelBytes() (scatter, reduce int64) {
	var rows float64
	for rank, count := range s.pool.MeanRowsTo() {
		if !slices.Contains(s.asked.Mask, rank) {
			rows += count
		}
	}
	packed, wide := s.pool.RowBytes()
	tokens := int64(s.pool.Tokens()) * wide
	input := tokens
	if s.pool.DType.Format().Prequantised {
		input = int64(s.pool.Tokens()) * (packed - device.LabelSize)
	}
	return input + int64(rows*float64(packed)), tokens + int64(rows*float64(wide))
}

// kernel describes a kernel that reads and writes this many bytes in total. It returns nil if the kernel did not run.
func (s *stepper) kernel(gpu device.KernelTimer, name string, times []time.Duration, bytes int64) []report.Kernel {
	micros := report.Summarize(times, time.Microsecond).P50
	if micros == 0 {
		return nil
	}
	k := report.Kernel{Name: name, Micros: micros, Bytes: bytes, GBPerSecond: float64(bytes) / micros / 1000}
	// A kernel that reaches peers is bound by NVLink or PCIe, and a copy within the GPU is not.
	if len(s.worker.resolved.NodeOf) > 1 {
		return []report.Kernel{k}
	}
	copyTime, err := gpu.TimeCopy(bytes / 2) // a copy both reads and writes its bytes
	if err != nil {
		s.worker.warn("no copy to set beside the %s kernel: %v", name, err)
	} else if copyTime > 0 {
		k.CopyGBPerSecond = float64(bytes) / float64(copyTime)
	}
	return []report.Kernel{k}
}
