package report

// The values of Limit.By.
const (
	LimitNIC    = "nic"
	LimitNVLink = "nvlink"
	// LimitBare stands in where no link's rate is known. It is a measurement, and no bound.
	LimitBare = "bare"
)

// A Limit is the least time that the busiest rank's bytes need on its links.
type Limit struct {
	StepMicros float64 `json:"step_us"`
	// Share is StepMicros over the median step.
	Share float64 `json:"share"`
	By    string  `json:"by"`
	// Rank is the busiest, and GBPerSecond its link's rate in one direction. Both are absent with LimitBare.
	Rank        *int    `json:"rank,omitempty"`
	GBPerSecond float64 `json:"gb_per_s,omitempty"`
}
