package report

import (
	"fmt"
	"strings"
)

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

// engineLines say what was timed and how, for any engine but the built-in one.
func engineLines(r *Record) []string {
	c, about := r.Config, r.System.Engine
	if c.Engine == "" || about == nil {
		return nil
	}
	facts := append([]string{fmt.Sprintf("engine %s: %s %s", c.Engine, about.Name, about.Version)}, c.EngineOptions...)
	if c.Graph {
		facts = append(facts, "replayed from a graph")
	}
	if r.Verified.Rule != "" {
		facts = append(facts, "checked by the "+r.Verified.Rule+" rule")
	}
	return []string{strings.Join(facts, ", "), fmt.Sprintf("clock: %s; it covers %s", about.Clock, about.Covers)}
}

func hookLines(r *Record) []string {
	h := r.HookMicros
	if h == nil || r.Status != StatusOK {
		return nil
	}
	return []string{fmt.Sprintf("with hooks, p50 us: dispatch sends in %v and receives in %v; combine sends in %v and receives in %v",
		median(r, h.DispatchSend), median(r, h.DispatchReceive), median(r, h.CombineSend), median(r, h.CombineReceive))}
}
