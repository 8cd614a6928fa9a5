package report

// Engine is the implementation of dispatch and combine that was timed, and how it was timed.
type Engine struct {
	// Name and Version are those of the library that really ran.
	Name    string `json:"name"`
	Version string `json:"version"`
	// Clock says which clock timed a step, and Covers what was inside that clock.
	Clock  string `json:"clock"`
	Covers string `json:"covers"`
}
