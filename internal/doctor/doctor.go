// Package doctor says what each node of a job has, and what will hurt.
package doctor

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"epbench/internal/backends"
	"epbench/internal/host"
	"epbench/internal/job"
	"epbench/nixl"
)

// Role marks the ranks that look at a node.
const Role = "doctor"

// The severities of a Finding.
const (
	Info    = "info"
	Warning = "warning"
	Error   = "error"
)

// A Report covers every node once.
type Report struct {
	Nodes []Node `json:"nodes"`
}

// A Node is what was found on one.
type Node struct {
	Host         string             `json:"host"`
	Libraries    backends.Libraries `json:"libraries"`
	NIXLBackend  nixl.Backend       `json:"nixl_backend"`
	NIXLEvidence string             `json:"nixl_backend_evidence"`
	GPUs         []GPU              `json:"gpus"`
	NICs         []host.NIC         `json:"nics"`
	Findings     []Finding          `json:"findings"`
}

// A GPU is one that some task of the node can see.
type GPU struct {
	UUID       string `json:"uuid"`
	Model      string `json:"model"`
	PCIAddress string `json:"pci_address"`
	GPUDirect  bool   `json:"gpudirect_rdma"`
}

// A Finding is something to know about a node, with what to do.
type Finding struct {
	Severity string `json:"severity"`
	Check    string `json:"check"`
	Message  string `json:"message"`
}

func (n *Node) find(severity, check, format string, args ...any) {
	n.Findings = append(n.Findings, Finding{severity, check, fmt.Sprintf(format, args...)})
}

// A brief is what a task tells its rank.
type brief struct {
	Sysfs string
	MPI   backends.Library
}

// Examine looks at every task's node, and returns the report on task 0. A rank
// does the looking, since NIXL cannot start in a process that holds MPI.
func Examine(task *job.Task, sysfs string) (Report, error) {
	input := job.Encode(brief{sysfs, backends.FindMPI(task.Launch)})
	results, err := task.Run(job.Run{Ranks: slices.Repeat([]int{1}, task.Count), Inputs: [][]byte{input}, Role: Role})
	var report Report
	for _, summary := range results.Summaries {
		var node Node
		if err := json.Unmarshal(summary, &node); err != nil {
			return report, err
		}
		report.add(node)
	}
	report.compareBackends()
	return report, err
}

// add merges the tasks of one node, which may each see other GPUs and other trouble.
func (r *Report) add(node Node) {
	i := slices.IndexFunc(r.Nodes, func(n Node) bool { return n.Host == node.Host })
	if i < 0 {
		r.Nodes = append(r.Nodes, node)
		return
	}
	known := &r.Nodes[i]
	known.GPUs, known.Findings = union(known.GPUs, node.GPUs), union(known.Findings, node.Findings)
}

func union[T comparable](items, more []T) []T {
	for _, item := range more {
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}

func (r *Report) compareBackends() {
	for i := range r.Nodes {
		if node, first := &r.Nodes[i], &r.Nodes[0]; node.NIXLBackend != first.NIXLBackend {
			node.find(Error, "nixl-backend", "this node takes %s and %s takes %s, and mixed backends cannot talk; run on like nodes, or choose with --nixl-backend",
				node.NIXLBackend, first.Host, first.NIXLBackend)
		}
	}
}

// HasError says whether any finding is one.
func (r Report) HasError() bool {
	return slices.ContainsFunc(r.Nodes, func(n Node) bool {
		return slices.ContainsFunc(n.Findings, func(f Finding) bool { return f.Severity == Error })
	})
}

// Serve is the work of a rank with this package's Role.
func Serve(rank *job.Rank) (outcome job.Outcome, err error) {
	b, err := job.Decode[brief](rank.Input)
	if err != nil {
		return outcome, err
	}
	node := Node{GPUs: []GPU{}, NICs: []host.NIC{}, Findings: []Finding{}}
	if node.Host, err = os.Hostname(); err != nil {
		return outcome, err
	}
	for _, check := range []func(*Node, brief){checkLibraries, checkNICs, checkGPUs, checkNIXL} {
		check(&node, b)
		if err := rank.Working(); err != nil {
			return outcome, err
		}
	}
	outcome.Summary, err = json.Marshal(node)
	return outcome, err
}
