package doctor

import (
	"encoding/json"
	"os"
	"time"

	"epbench/internal/backends"
	"epbench/internal/job"
)

// Role marks the ranks that inspect a node.
const Role = "doctor"

// probeOptions are what a task sends to its rank.
type probeOptions struct {
	Sysfs  string
	Python string
	MPI    backends.Library
	// Unbind says that the CPU binding is the launcher's default, so the rank should drop it.
	Unbind  bool
	Timeout time.Duration
}

// A probe is one step of inspecting a node. Later probes use what earlier ones found.
type probe struct {
	doing string
	do    func(*survey, probeOptions)
}

var probes = []probe{
	{"reading the RDMA devices in sysfs", (*survey).readNICs},
	{"reading the limits", (*survey).readLimits},
	{"asking the GPU driver", (*survey).readGPUs},
	{"reading the PCI tree", (*survey).readPCIe},
	{"loading the libraries", (*survey).readLibraries},
	{"opening the RDMA devices", (*survey).openPorts},
	{"starting NIXL", (*survey).startNIXL},
	{"loading the engines", (*survey).readEngines},
}

// Serve is the work of a rank with this package's Role.
func Serve(rank *job.Rank) (outcome job.Outcome, err error) {
	options, err := job.Decode[probeOptions](rank.Input)
	if err != nil {
		return outcome, err
	}
	name, err := os.Hostname()
	if err != nil {
		return outcome, err
	}
	outcome.Summary, err = runProbes(newSurvey(name), options, probes, rank.Working)
	return outcome, err
}

func newSurvey(name string) *survey {
	return &survey{Node: Node{Host: name, Drivers: map[string]string{}, GPUs: []GPU{}, NICs: []NIC{}, Findings: []Finding{}}}
}

// runProbes returns the survey as JSON. A faulty driver can block for ever, which must not cost the report
// on every other node. So a probe that outlasts the timeout is abandoned. It may still write to the
// survey, so the result is a copy from before that probe.
func runProbes(s *survey, options probeOptions, probes []probe, working func() error) ([]byte, error) {
	for _, p := range probes {
		before, err := json.Marshal(s)
		if err != nil {
			return nil, err
		}
		finished, err := runWithTimeout(options.Timeout, working, func() { p.do(s, options) })
		if err != nil {
			return nil, err
		}
		if !finished {
			left := survey{}
			if err := json.Unmarshal(before, &left); err != nil {
				return nil, err
			}
			left.Unfinished = true
			left.addf(Error, "hang", "%s took more than %v, so the node was examined no further; look for a stuck driver in dmesg, or raise --timeout", p.doing, options.Timeout)
			return json.Marshal(left)
		}
	}
	return json.Marshal(s)
}

func runWithTimeout(timeout time.Duration, working func() error, do func()) (finished bool, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	// The timeout is counted in short waits, so that time in which the job was suspended does not count.
	const beats = 32
	for range beats {
		select {
		case <-done:
			return true, working()
		case <-time.After(timeout / beats):
			if err := working(); err != nil {
				return false, err
			}
		}
	}
	return false, nil
}
