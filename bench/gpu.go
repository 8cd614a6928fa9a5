package bench

import (
	"maps"
	"strings"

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
