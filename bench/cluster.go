package bench

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"slices"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/device/cpu"
	"epbench/internal/host"
	"epbench/internal/job"
	"epbench/nixl"
	"epbench/ring"
)

// A site is what one task finds where it runs.
type site struct {
	host.Machine
	backends.GPUs
	NearCPUs      map[string][]int // by GPU
	SIMD          string
	EvictionBytes int64

	Sysfs               string
	NICs                []host.NIC
	RingPorts           []ring.Port
	RingEnv             ring.Env
	HasRDMA, HasPeerMem bool
	WhyRDMAIsIdle       string // though the node has some
	Backend             nixl.Backend
	BackendEvidence     string

	Nonce   string
	Problem string
}

// A cluster is every task's site. All tasks hold the same one, and so make the
// same plans without another word.
type cluster struct {
	task   *job.Task
	sites  []site
	nodeOf []int // by task
	nodes  int

	trials   map[string]error // by what was tried
	etcd     *nixl.Etcd       // once it has answered
	launches int
	files    files
}

// survey looks at each task's node. The flags that it depends on are the same in all cases.
func survey(task *job.Task, wanted config.Case, sysfs string) (*cluster, error) {
	// The launcher's own binding is for one rank a task, and a user's stands.
	unasked, err := job.Allgather(task, task.Launch.DefaultBinding)
	if err != nil {
		return nil, err
	}
	c := &cluster{task: task, trials: map[string]error{}}
	if c.sites, err = job.Allgather(task, inspect(wanted, sysfs, !slices.Contains(unasked, false))); err != nil {
		return nil, err
	}

	numbers := map[[2]string]int{}
	problems := make([]string, len(c.sites))
	for i, s := range c.sites {
		key := [2]string{s.Name, s.Kernel}
		if _, known := numbers[key]; !known {
			numbers[key] = len(numbers)
		}
		c.nodeOf, problems[i] = append(c.nodeOf, numbers[key]), s.Problem
	}
	c.nodes = len(numbers)
	if err := task.FirstProblem(problems); err != nil {
		return nil, refusal{err}
	}
	return c, nil
}

func inspect(wanted config.Case, sysfs string, unbind bool) site {
	machine, errMachine := host.Inspect(unbind)
	simd, errSIMD := cpu.Kernels()
	s := site{Machine: machine, SIMD: simd, EvictionBytes: cpu.EvictionBytes(), Sysfs: sysfs, Nonce: rand.Text()}
	s.Backend, s.BackendEvidence = nixl.ChooseBackend(sysfs)
	nics, errNICs := host.NICs(sysfs)
	s.HasRDMA, s.HasPeerMem = slices.ContainsFunc(nics, host.NIC.Active), host.HasPeerMem(sysfs)
	s.NICs, s.RingEnv = nics, ring.ReadEnv(os.Getenv)
	s.RingPorts, _ = host.RingPorts(sysfs) // fails only as NICs does
	if s.HasRDMA && s.Backend == nixl.UCX {
		s.WhyRDMAIsIdle = backends.WhyUCXAvoidsRDMA()
	}
	if wanted.NICs == nil {
		errNICs = nil // the libraries may still find their way
	}
	if wanted.Device != config.DeviceCPU {
		s.GPUs, s.NearCPUs = backends.FindGPUs(), map[string][]int{}
		for _, gpu := range s.Visible {
			s.NearCPUs[gpu.UUID] = host.ParseCPUList(host.NearCPUs(sysfs, gpu.PCIAddress))
		}
	}
	if err := cmp.Or(errMachine, errSIMD, errNICs, checkNICs(nics, wanted.NICs)); err != nil {
		s.Problem = err.Error()
	}
	return s
}

// checkNICs is needed because UCX and NCCL pass over a name they do not know.
func checkNICs(nics []host.NIC, names []string) error {
	var known []string
	for _, nic := range nics {
		if nic.Active() {
			known = append(known, nic.ID())
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("--nic names %q, which is not among the node's active RDMA ports %v", name, known)
		}
	}
	return nil
}

// distinct lists the values that sites give, in the order of their first showing.
func (c *cluster) distinct(value func(site) string) (values []string) {
	for _, s := range c.sites {
		if v := value(s); !slices.Contains(values, v) {
			values = append(values, v)
		}
	}
	return values
}

// groupBy lists, for each key in the order of its first showing, the numbers below n that have it.
func groupBy[K comparable](n int, key func(int) K) (groups [][]int) {
	index := map[K]int{}
	for i := range n {
		k := key(i)
		if _, known := index[k]; !known {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], i)
	}
	return groups
}
