package report

// Unstable describes the steps that stalled: those that took far longer than the median.
type Unstable struct {
	Steps int `json:"steps"`
	// Share is their part of the time of all timed steps.
	Share float64 `json:"share"`
	// Rank caused the stalls, and the others waited for it. It is nil unless the evidence points to one rank.
	Rank *int `json:"rank"`
}
