package cli

import (
	"fmt"
	"slices"
	"time"

	"epbench/bench"
	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/ring"
)

// A flag sets part of a case.
type flag struct {
	name, fallback, usage string
	takes                 arity
	set                   func(c *config.Case, value string) error
}

// An arity is how many values a flag takes.
type arity int

const (
	none arity = iota // a switch
	one
	many     // a comma list gives a case for each value
	repeated // the flag may repeat, and its values are joined by commas
)

const (
	timeoutUsage    = "longest wait with no progress: seconds, or a duration such as 500ms"
	timeoutFallback = "60"
)

// into makes a flag's setter from a parser and the field that it fills.
func into[T any](parse func(string) (T, error), field func(*config.Case) *T) func(*config.Case, string) error {
	return func(c *config.Case, value string) (err error) {
		*field(c), err = parse(value)
		return err
	}
}

// measureFlags are the flags that make up a case. Of two lists, the earlier
// one varies more slowly.
var measureFlags = slices.Concat(modeFlags, engineFlags, workloadFlags, stepFlags, networkFlags, runFlags, limitFlags)

var modeFlags = []flag{
	{"mode", config.ModeE2E, "what to time: " + spell(bench.Modes()), many,
		into(oneOf(bench.Modes()...), func(c *config.Case) *string { return &c.Mode })},
	{"engine", backends.Builtin, "the implementation of dispatch and combine: " + spell(engineValues()), many, setEngine},
	{"transport", config.Auto, "the transport between ranks: " + spell(backends.TransportNames()), many,
		into(oneOf(backends.TransportNames()...), func(c *config.Case) *string { return &c.Transport })},
}

var runFlags = []flag{
	{"num-processes", "", upTo("ranks per task (default: one per GPU; on the CPU 1 under a launcher, 2 without)", config.MaxProcesses), many,
		into(whole(1, config.MaxProcesses), func(c *config.Case) *int { return &c.NumProcesses })},
	{"device", config.Auto, "where the buffers are and the kernels run: " + spell(backends.DeviceNames()), one,
		into(oneOf(backends.DeviceNames()...), func(c *config.Case) *string { return &c.Device })},
	{"test", config.TestCycle, "for --mode=control: " + spell(controlTests), one,
		into(oneOf(controlTests...), func(c *config.Case) *string { return &c.Test })},
	{"rounds", "5", upTo("for --mode=control: timed rounds", config.MaxSteps), one,
		into(whole(1, config.MaxSteps), func(c *config.Case) *int { return &c.Rounds })},
	{"plan", "", "for --mode=elastic: a JSON file of phases, or the phases themselves: [[0,1],[0,1,2],[0,-1,2]]", one,
		into(config.ReadPhases, func(c *config.Case) *config.Phases { return &c.Plan })},
	{"sizes", "8,4K,1M", "for --mode=pairs and ring: message sizes, each at most 256M", one,
		into(listOf(byteSize(config.MaxMessage)), func(c *config.Case) *[]int64 { return &c.Sizes })},
	{"window", "1", upTo("for --mode=pairs: messages in flight while bandwidth is timed", config.MaxWindow), one,
		into(whole(1, config.MaxWindow), func(c *config.Case) *int { return &c.Window })},
	{"hops", "", "for --mode=ring: the longest path to try, in cables; 1 needs no forwarding (default: every path)", one,
		into(whole(1, ring.MaxHosts), func(c *config.Case) *int { return &c.Hops })},
	{"timeout", timeoutFallback, timeoutUsage, one,
		into(duration(config.MinTimeout), func(c *config.Case) *time.Duration { return &c.Timeout })},
	{"inject", "", "inject a fault, to test that it is detected: " + injectionForms + "; may repeat", repeated,
		into(injections, func(c *config.Case) *config.Injections { return &c.Inject })},
	{"dump", "", "write the last checked step's arrays to this folder", one,
		into(verbatim, func(c *config.Case) *string { return &c.Dump })},
}

var controlTests = []string{config.TestInit, config.TestConnect, config.TestDisconnect, config.TestReconnect, config.TestDestroy, config.TestCycle}

func upTo(usage string, limit int) string { return fmt.Sprintf("%s; at most %d", usage, limit) }
