package placement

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
	"epbench/internal/lists"
	"epbench/nixl"
	"epbench/ring"
)

// A Node is what one task finds on the node where it runs.
type Node struct {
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
	HasSlingshot        bool
	WhyRDMAIsIdle       string // why UCX cannot use the node's fast network
	Backend             nixl.Backend
	BackendEvidence     string

	Nonce string
	// Problem stops every case. NICProblem stops those with these values of --nic.
	Problem, NICProblem string
}

// A Cluster is what every task found.
type Cluster struct {
	// Task is this process's own.
	Task *job.Task
	// Tasks and NodeOf are by task, and Nodes counts the distinct nodes.
	Tasks  []Node
	NodeOf []int
	Nodes  int

	nicProblem error
	trials     map[string]trialResult // keyed by the settings that were tried
	etcd       *nixl.Etcd             // nil until etcd has answered
	launches   int
	files      files
}

// survey looks at each task's node.
func survey(task *job.Task, asked config.Case, sysfs string) (*Cluster, error) {
	// A launcher's default binding is meant for one rank a task, so it is undone. A user's own binding is kept.
	byDefault, err := job.Allgather(task, task.Launch.DefaultBinding)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Task: task, trials: map[string]trialResult{}}
	if c.Tasks, err = job.Allgather(task, inspect(asked, sysfs, !slices.Contains(byDefault, false))); err != nil {
		return nil, err
	}

	numbers := map[[2]string]int{}
	var problems, nicProblems []string
	for _, node := range c.Tasks {
		key := [2]string{node.Name, node.Kernel}
		if _, known := numbers[key]; !known {
			numbers[key] = len(numbers)
		}
		c.NodeOf = append(c.NodeOf, numbers[key])
		problems = append(problems, node.Problem)
		nicProblems = append(nicProblems, node.NICProblem)
	}
	c.Nodes = len(numbers)
	c.nicProblem = task.FirstProblem(nicProblems)
	if err := task.FirstProblem(problems); err != nil {
		return nil, refusal{err}
	}
	return c, nil
}

func inspect(asked config.Case, sysfs string, unbind bool) Node {
	machine, errMachine := host.Inspect(unbind)
	simd, errSIMD := cpu.Kernels()
	node := Node{Machine: machine, SIMD: simd, EvictionBytes: cpu.EvictionBytes(), Sysfs: sysfs, Nonce: rand.Text()}
	node.Backend, node.BackendEvidence = nixl.ChooseBackend(sysfs)
	nics, errNICs := host.NICs(sysfs)
	node.NICs = nics
	node.HasRDMA = slices.ContainsFunc(nics, host.NIC.Active)
	node.HasPeerMem = host.HasPeerMem(sysfs)
	node.RingEnv = ring.ReadEnv(os.Getenv)
	node.RingPorts, _ = host.RingPorts(sysfs) // fails only as NICs does
	if node.HasRDMA && node.Backend == nixl.UCX {
		node.WhyRDMAIsIdle = backends.WhyUCXAvoidsRDMA()
	}
	node.HasSlingshot = !node.HasRDMA && host.HasSlingshot(sysfs)
	if node.HasSlingshot {
		node.WhyRDMAIsIdle = "UCX has no transport for Slingshot"
	}
	if asked.NICs == nil {
		errNICs = nil // the libraries may still find NICs that work
	}
	if asked.Device != config.DeviceCPU {
		node.GPUs = backends.FindGPUs()
		node.NearCPUs = map[string][]int{}
		for _, gpu := range node.Visible {
			node.NearCPUs[gpu.UUID] = host.ParseCPUList(host.NearCPUs(sysfs, gpu.PCIAddress))
		}
	}
	if err := cmp.Or(errMachine, errSIMD); err != nil {
		node.Problem = err.Error()
	}
	if err := cmp.Or(errNICs, checkNICs(nics, asked.NICs)); err != nil {
		node.NICProblem = err.Error()
	}
	return node
}

// checkNICs refuses a name that is not an active port, because UCX and NCCL would silently ignore it.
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

// Distinct lists the values that the nodes give, in the order in which they first appear.
func (c *Cluster) Distinct(value func(Node) string) (values []string) {
	for _, node := range c.Tasks {
		if v := value(node); !slices.Contains(values, v) {
			values = append(values, v)
		}
	}
	return values
}

// TasksByNode groups the tasks by their nodes.
func (c *Cluster) TasksByNode() [][]int {
	return lists.GroupBy(lists.Below(len(c.Tasks)), func(task int) int { return c.NodeOf[task] })
}
