package ringbench

import (
	"epbench/internal/host"
	"epbench/report"
)

// A Cause is why a lane failed. A later one explains more.
type Cause int

// The causes.
const (
	Silent Cause = iota + 1
	NoRoute
	Down
	Damaged
)

// A Failure is what one end of a lane saw.
type Failure struct {
	Cause Cause
	Text  string
}

// Figures are one direction of a lane at one size. Rates are in Gbit/s, one for each burst.
type Figures struct {
	Latency                   *report.Summary
	OneWay, TwoWay, AllAtOnce []float64
}

// A Port is what a rank saw of one of its own.
type Port struct {
	Moved host.Counters
	Down  bool // at the end
	// Hears is the port of another host whose beacon arrived here, if any did.
	Hears *Plug
}

// A Plug names a port by its rank and HCA index.
type Plug struct{ Rank, HCA int }

// An Outcome is what one rank reports.
type Outcome struct {
	Figures  map[int][]Figures // by lane, then size
	Failures map[int]Failure   // by lane
	Ports    map[int]Port      // by HCA index
	Checked  int64             // bytes
	Wrong    int64
}
