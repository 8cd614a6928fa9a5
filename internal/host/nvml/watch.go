package nvml

import (
	"cmp"
	"errors"
	"time"

	gonvml "github.com/NVIDIA/go-nvml/pkg/nvml"
)

// Health says what happened to a GPU while it was watched. For a MIG slice it
// covers the whole GPU.
type Health struct {
	// Throttled says whether a harmful cause lowered the clocks for long enough
	// to matter. It is nil if the GPU can tell of none.
	Throttled *bool `json:"throttled"`
	// Reasons lists those causes: "power_cap", "thermal", "hardware_thermal",
	// "power_brake" or "hardware_slowdown".
	Reasons []string `json:"throttle_reasons,omitempty"`
	// ThrottledSeconds holds the time lost to each cause that the GPU counts.
	// Any other is seen only if it held at the start or the end.
	ThrottledSeconds map[string]float64 `json:"throttled_seconds,omitempty"`

	CorrectedECC   *uint64 `json:"corrected_ecc_errors"`
	UncorrectedECC *uint64 `json:"uncorrected_ecc_errors"`

	// Lost says that the GPU had fallen off the bus by the end.
	Lost bool `json:"lost,omitempty"`

	// Unsupported is keyed by JSON name, such as "throttled_seconds.thermal".
	Unsupported Unsupported `json:"unsupported,omitempty"`
}

// A Watch compares a GPU's counters at a few moments. Nothing runs in between, so
// it costs a timed loop nothing.
type Watch struct {
	library     *Library
	uuid        string
	start       snapshot
	startErrors eccCounts
	// These enclose the timed work, and are nil if none was marked.
	beforeWork, afterWork *snapshot
}

// harmlessShare is the share of the time that a GPU may be throttled without a report. A healthy GPU
// briefly reaches its power cap as it boosts.
const harmlessShare = 0.01

type reading struct {
	value uint64
	err   error
}

type snapshot struct {
	at            time.Time
	reasons       reading
	throttledTime map[string]reading // by cause
}

type eccCounts struct{ corrected, uncorrected reading }

// Watch starts watching the GPU with this UUID. If NVML cannot find it, Stop
// reports every query as unsupported, with that as the reason.
func (l *Library) Watch(uuid string) *Watch {
	return &Watch{library: l, uuid: uuid, start: l.snapshot(uuid), startErrors: l.eccCounts(uuid)}
}

func (l *Library) snapshot(uuid string) snapshot {
	_, gpu, notFound := l.find(uuid)
	read := func(query func() (uint64, error)) reading {
		if notFound != nil {
			return reading{err: notFound}
		}
		value, err := query()
		return reading{value, err}
	}
	s := snapshot{
		at:            time.Now(),
		reasons:       read(func() (uint64, error) { return l.reasons(gpu) }),
		throttledTime: map[string]reading{},
	}
	for _, c := range causes {
		if c.field != 0 {
			s.throttledTime[c.name] = read(func() (uint64, error) { return l.throttledTime(gpu, c) })
		}
	}
	return s
}

func (l *Library) eccCounts(uuid string) (counts eccCounts) {
	_, gpu, notFound := l.find(uuid)
	if notFound != nil {
		return eccCounts{reading{err: notFound}, reading{err: notFound}}
	}
	counts.corrected.value, counts.corrected.err = l.eccErrors(gpu, gonvml.MEMORY_ERROR_TYPE_CORRECTED)
	counts.uncorrected.value, counts.uncorrected.err = l.eccErrors(gpu, gonvml.MEMORY_ERROR_TYPE_UNCORRECTED)
	return counts
}

// During marks timed work. If any is marked, throttling counts only from the start
// of the first such work to the end of the last. Errors count throughout.
func (w *Watch) During(work func() error) error {
	if w.beforeWork == nil {
		w.beforeWork = new(w.library.snapshot(w.uuid))
	}
	err := work()
	w.afterWork = new(w.library.snapshot(w.uuid))
	return err
}

// Stop reports on the time since the watch began. Call it before Close.
func (w *Watch) Stop() Health {
	end := w.library.snapshot(w.uuid)
	endErrors := w.library.eccCounts(w.uuid)
	h := Health{ThrottledSeconds: map[string]float64{}, Unsupported: Unsupported{}}
	h.Lost = errors.Is(end.reasons.err, gonvml.ERROR_GPU_IS_LOST)
	h.CorrectedECC = h.growth("corrected_ecc_errors", w.startErrors.corrected, endErrors.corrected)
	h.UncorrectedECC = h.growth("uncorrected_ecc_errors", w.startErrors.uncorrected, endErrors.uncorrected)
	h.judgeThrottling(cmp.Or(w.beforeWork, &w.start), cmp.Or(w.afterWork, &end))
	return h
}

func (h *Health) judgeThrottling(start, end *snapshot) {
	bothEndsSeen := h.Unsupported.answered("throttle_reasons", cmp.Or(start.reasons.err, end.reasons.err))
	for _, c := range causes {
		harmful := (start.reasons.value|end.reasons.value)&c.bit != 0
		if before, counted := start.throttledTime[c.name]; counted {
			if ns := h.growth("throttled_seconds."+c.name, before, end.throttledTime[c.name]); ns != nil {
				lost := time.Duration(*ns).Seconds()
				h.ThrottledSeconds[c.name] = lost
				// A counter may not move within a short run, so a cause that holds at both ends counts too.
				harmful = lost > harmlessShare*end.at.Sub(start.at).Seconds() || start.reasons.value&end.reasons.value&c.bit != 0
			}
		}
		if harmful {
			h.Reasons = append(h.Reasons, c.name)
		}
	}
	if throttled := len(h.Reasons) > 0; throttled || bothEndsSeen || len(h.ThrottledSeconds) > 0 {
		h.Throttled = &throttled
	}
}

// growth returns how far a counter rose, or nil with the reason noted.
func (h *Health) growth(name string, start, end reading) *uint64 {
	err := cmp.Or(start.err, end.err)
	if err == nil && end.value < start.value {
		err = errors.New("the counter was reset during the run")
	}
	if !h.Unsupported.answered(name, err) {
		return nil
	}
	return new(end.value - start.value)
}
