package report

// A Path is the way from one rank to another, timed with messages of one size.
type Path struct {
	From int `json:"from"`
	To   int `json:"to"`
	// Hops counts cables, and is 1 where the path is not on a ring.
	Hops int `json:"hops"`
	// Device is the sender's RDMA device, or else the transport.
	Device string `json:"device"`
	Size   int64  `json:"size"`
	// Status is StatusOK, or says what failed.
	Status string `json:"status"`
	// LatencyMicros is half of a round trip.
	LatencyMicros *Summary `json:"latency_us,omitempty"`
	// GbitPerSecond is one way, with nothing else on the path.
	GbitPerSecond float64 `json:"gbit_per_s"`
	// PeakGbitPerSecond is from the fastest message, where each was timed.
	PeakGbitPerSecond float64 `json:"peak_gbit_per_s,omitempty"`
	// StallMicros is how long other processes typically kept the two ranks off
	// their cores at a stretch, where that is known.
	StallMicros float64 `json:"stall_us,omitempty"`
	// Outlier says how the path stands out from comparable paths, if it does.
	Outlier string `json:"outlier,omitempty"`
	RingPath
}
