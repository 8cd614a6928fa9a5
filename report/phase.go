package report

// A Phase is one step of an elastic plan.
type Phase struct {
	// Active and Killed are sorted. A killed rank is not active.
	Active     []int    `json:"active"`
	Killed     []int    `json:"killed"`
	StepMicros *Summary `json:"step_us,omitempty"`
	Verified   Verified `json:"verified"`
	// DetectMillis is from the kill until the last survivor has masked the rank.
	DetectMillis *float64 `json:"detect_ms"`
}
