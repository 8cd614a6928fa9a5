package report

import (
	"bytes"
	"encoding/json"
)

// Rank is one rank's place and its own figures, which are 0 in a failed record.
type Rank struct {
	Rank int    `json:"rank"`
	Host string `json:"host"`
	PID  int    `json:"pid"`
	// GPU is a UUID, and empty on the CPU.
	GPU     string `json:"gpu"`
	GPUInfo *GPU   `json:"gpu_info,omitempty"`
	CPUs    string `json:"cpus"`
	// NICs are set where epbench chose them, and not the libraries.
	NICs        []string `json:"nics,omitempty"`
	NICDistance string   `json:"nic_distance,omitempty"`
	// Masked says that --mask left the rank out, so that it took no steps.
	Masked bool `json:"masked,omitempty"`

	// These are over steps, or over rounds of the control plane.
	MeanMicros float64 `json:"mean_us"`
	P50Micros  float64 `json:"p50_us"`
	// These two are absent where no steps were taken, and from the records of earlier versions.
	P99Micros float64 `json:"p99_us,omitempty"`
	MaxMicros float64 `json:"max_us,omitempty"`
	// ReceivedRows is the mean a step.
	ReceivedRows float64  `json:"recv_rows"`
	Kernels      []Kernel `json:"kernels,omitempty"`
	// Split is where this rank's time goes.
	Split *Halves `json:"split,omitempty"`
	// LostShare is the share of the measurement in which the rank was ready to run while other
	// processes had its CPU. It is absent if that was too short a time to matter.
	LostShare float64 `json:"lost_share,omitempty"`
	// PeakMemory is the most that was resident, peers' mapped pages included.
	PeakMemory int64 `json:"peak_rss_bytes"`
	// Allocations were made on Go's heap during the steps, by any part of the process.
	// The runtime makes a few if it starts a thread.
	Allocations uint64 `json:"timed_allocations"`
	// AllocationsUncounted says that the steps ran in Python, so that the JSON has no timed_allocations.
	AllocationsUncounted bool    `json:"allocations_uncounted,omitempty"`
	Growth               *Growth `json:"growth,omitempty"`
}

// MarshalJSON leaves out a count of allocations that was never taken, where 0 would pass for a measurement.
func (r Rank) MarshalJSON() ([]byte, error) {
	type fields Rank
	written := struct {
		fields
		Allocations *uint64 `json:"timed_allocations,omitempty"`
	}{fields: fields(r)}
	if !r.AllocationsUncounted {
		written.Allocations = &r.Allocations
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // That is for the caller's encoder to decide.
	err := encoder.Encode(written)
	return text.Bytes(), err
}

// GPU is what a rank's GPU is, and how it fared. What NVML could not tell is
// nil, and Unsupported says why.
type GPU struct {
	Model      string `json:"model"`
	PCIAddress string `json:"pci_address"`
	Driver     string `json:"driver"`
	// NVLinkDomain is the same for GPUs that NVLink joins, on any node, as in a GB200 NVL72.
	// It is empty where NVLink ends at the node.
	NVLinkDomain string `json:"nvlink_domain,omitempty"`
	// NVLinkGBPerSecond is the rate of all active links together, in one direction. It is absent if there are none, or NVML cannot tell.
	NVLinkGBPerSecond float64 `json:"nvlink_gb_per_s,omitempty"`

	// The clocks are read as the timed steps end.
	SMClockMHz        *int `json:"sm_clock_mhz"`
	MaxSMClockMHz     *int `json:"max_sm_clock_mhz"`
	MemoryClockMHz    *int `json:"memory_clock_mhz"`
	MaxMemoryClockMHz *int `json:"max_memory_clock_mhz"`

	// Throttling is during the timed steps, and errors are during the whole run.
	Throttled       *bool    `json:"throttled"`
	ThrottleReasons []string `json:"throttle_reasons,omitempty"`
	CorrectedECC    *uint64  `json:"corrected_ecc_errors"`
	UncorrectedECC  *uint64  `json:"uncorrected_ecc_errors"`

	Unsupported map[string]string `json:"unsupported,omitempty"`
}

// A Kernel is one GPU kernel's median time, by CUDA events in extra steps.
type Kernel struct {
	Name   string  `json:"name"`
	Micros float64 `json:"us"`
	// Bytes are read and written. CopyGBPerSecond is for a copy within the GPU
	// that reads and writes as many, and 0 with several ranks or if that could not be timed.
	Bytes           int64   `json:"bytes"`
	GBPerSecond     float64 `json:"gb_per_s"`
	CopyGBPerSecond float64 `json:"copy_gb_per_s"`
}

// Growth is what a process gained over the measured rounds of the control plane.
type Growth struct {
	Memory      int64 `json:"rss_bytes"`
	Descriptors int   `json:"descriptors"`
}
