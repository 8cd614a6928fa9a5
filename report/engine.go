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

// Hooks splits each half into the call that sends and the hook that receives. The times are from extra
// steps that call the hook at once, so receiving includes the wait for the network and for peers.
type Hooks struct {
	DispatchSend    *Summary `json:"dispatch_send"`
	DispatchReceive *Summary `json:"dispatch_receive"`
	CombineSend     *Summary `json:"combine_send"`
	CombineReceive  *Summary `json:"combine_receive"`
}
