package doctor

import (
	"encoding/json"
	"os"
	"time"

	"epbench/internal/backends"
	"epbench/internal/job"
)

// Role marks the ranks that look at a node.
const Role = "doctor"

// A brief is what a task tells its rank.
type brief struct {
	Sysfs  string
	Python string
	MPI    backends.Library
	// Unbind says that the launcher's binding is not the user's, and that ranks leave it.
	Unbind  bool
	Timeout time.Duration
}

// A look is one thing that a rank does. Later ones use what earlier ones found.
type look struct {
	doing string
	do    func(*site, brief)
}

var looks = []look{
	{"reading the RDMA devices in sysfs", (*site).readNICs},
	{"reading the limits", (*site).readLimits},
	{"asking the GPU driver", (*site).readGPUs},
	{"reading the PCI tree", (*site).readPCIe},
	{"loading the libraries", (*site).readLibraries},
	{"opening the RDMA devices", (*site).openPorts},
	{"starting NIXL", (*site).startNIXL},
	{"loading the engines", (*site).readEngines},
}

// Serve is the work of a rank with this package's Role.
func Serve(rank *job.Rank) (outcome job.Outcome, err error) {
	b, err := job.Decode[brief](rank.Input)
	if err != nil {
		return outcome, err
	}
	name, err := os.Hostname()
	if err != nil {
		return outcome, err
	}
	outcome.Summary, err = survey(newSite(name), b, looks, rank.Working)
	return outcome, err
}

func newSite(name string) *site {
	return &site{Node: Node{Host: name, Drivers: map[string]string{}, GPUs: []GPU{}, NICs: []NIC{}, Findings: []Finding{}}}
}

// survey returns the site as JSON. A sick driver can block for ever, and that
// must not cost the report on every other node. So a look that outlasts the
// timeout is left behind, with the site that it may still write to.
func survey(s *site, b brief, looks []look, working func() error) ([]byte, error) {
	for _, l := range looks {
		before, err := json.Marshal(s)
		if err != nil {
			return nil, err
		}
		finished, err := within(b.Timeout, working, func() { l.do(s, b) })
		if err != nil {
			return nil, err
		}
		if !finished {
			left := site{}
			if err := json.Unmarshal(before, &left); err != nil {
				return nil, err
			}
			left.Unfinished = true
			left.find(Error, "hang", "%s took more than %v, so the node was examined no further; look for a stuck driver in dmesg, or raise --timeout", l.doing, b.Timeout)
			return json.Marshal(left)
		}
	}
	return json.Marshal(s)
}

func within(timeout time.Duration, working func() error, do func()) (finished bool, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	// Counting beats leaves out any time in which the job was suspended.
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
