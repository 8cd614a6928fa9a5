package engine

import (
	"epbench/internal/config"
	"epbench/internal/workload"
)

// A Shape is what is known of a case before its ranks start.
type Shape struct {
	// Asked is the case as the user gave it, and Work the workload that it resolved to.
	Asked config.Case
	Work  workload.Workload
	// Device is the name of the device that was chosen, and NodeOf each rank's node.
	Device string
	NodeOf []int
}

// A Flow is the picks that one rank must have room for.
type Flow struct {
	Rank int
	// In counts the picks that it receives. Unmapped counts those of its own that go
	// to ranks whose memory it cannot map.
	In, Unmapped float64
}

// A Footprint estimates the bytes that a rank will hold. They are floats because
// absurd shapes overflow an integer.
type Footprint struct{ OnDevice, OnHost float64 }
