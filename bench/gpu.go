package bench

import (
	"maps"
	"slices"
	"strings"
	"time"

	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/host/nvml"
	"epbench/report"
)

// A gpuWatch follows the health of a rank's GPU.
type gpuWatch struct {
	*nvml.Watch
	library *nvml.Library
	// state is from the end of the timed steps, when the clocks have not yet fallen to idle.
	state *nvml.GPU
}

// watchGPU starts to monitor the rank's GPU. Calling stop adds the findings to the summary.
func (w *worker) watchGPU() (stop func()) {
	gpu := w.assignment.Rank.GPU
	if gpu.UUID == "" || w.assignment.Plain {
		return func() {}
	}
	w.summary.Rank.GPUInfo = &report.GPU{Model: gpu.Name, PCIAddress: gpu.PCIAddress}
	library, err := nvml.Open()
	if err != nil {
		w.warn("clocks, throttling and ECC errors are unknown: %v", err)
		return func() {}
	}
	w.gpuWatch = &gpuWatch{Watch: library.Watch(gpu.UUID), library: library}
	return w.stopWatchingGPU
}

// observe calls take, which takes the measured steps, and meanwhile monitors the NICs' counters, the GPU's throttling
// and the rank's lost CPU time.
func (w *worker) observe(steps int, take func() error) error {
	return w.network.Count(steps, func() error {
		if w.gpuWatch == nil {
			return w.noteLostTime(take)
		}
		return w.gpuWatch.During(func() error {
			err := w.noteLostTime(take)
			if state, errState := w.gpuWatch.library.Inspect(w.assignment.Rank.GPU.UUID); errState == nil {
				w.gpuWatch.state = &state
			}
			return err
		})
	})
}

func (w *worker) stopWatchingGPU() {
	uuid := w.assignment.Rank.GPU.UUID
	library := w.gpuWatch.library
	health := w.gpuWatch.Stop()
	state := w.gpuWatch.state
	if state == nil {
		now, err := library.Inspect(uuid)
		if err != nil {
			w.warn("clocks are unknown: %v", err)
		}
		state = &now
	}
	info := w.summary.Rank.GPUInfo
	info.Driver = library.Driver()
	info.NVLinkDomain = library.NVLinkDomain(uuid)
	info.NVLinkGBPerSecond = library.NVLinkRate(uuid)
	info.SMClockMHz = state.SMClockMHz
	info.MaxSMClockMHz = state.MaxSMClockMHz
	info.MemoryClockMHz = state.MemoryClockMHz
	info.MaxMemoryClockMHz = state.MaxMemoryClockMHz
	info.Throttled = health.Throttled
	info.ThrottleReasons = health.Reasons
	info.CorrectedECC = health.CorrectedECC
	info.UncorrectedECC = health.UncorrectedECC
	info.Unsupported = map[string]string{}
	maps.Copy(info.Unsupported, state.Unsupported)
	maps.Copy(info.Unsupported, health.Unsupported)
	w.warnOfHealth(health)
	_ = library.Close() // all queries have been answered
}

func (w *worker) warnOfHealth(health nvml.Health) {
	if len(health.Reasons) > 0 {
		w.warn("the GPU was throttled during the run: %s", strings.Join(health.Reasons, ", "))
	}
	if n := health.CorrectedECC; n != nil && *n > 0 {
		w.warn("the GPU corrected %d ECC errors during the run", *n)
	}
	if n := health.UncorrectedECC; n != nil && *n > 0 {
		w.warn("the GPU had %d uncorrected ECC errors during the run", *n)
	}
	if health.Lost {
		w.warn("the GPU had fallen off the bus by the end of the run")
	}
}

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
