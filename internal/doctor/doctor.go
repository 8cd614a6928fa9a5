// Package doctor reports each node's hardware and software, and finds the faults that would break or slow
// a run. It sends no traffic over the devices that it inspects.
//
// One rank of each task runs the probes and returns a survey of its node. Task 0 merges the surveys and
// checks the nodes against each other. The first task of each node then runs the follow-up checks, which
// need the merged survey.
package doctor

import (
	"fmt"
	"slices"

	"epbench/internal/backends"
	"epbench/internal/host"
	"epbench/internal/lists"
	"epbench/nixl"
)

// The severities of a Finding. With an error, something will fail; with a
// warning, it will be slow or may fail.
const (
	Info    = "info"
	Warning = "warning"
	Error   = "error"
)

// A Report covers every node once.
type Report struct {
	Nodes []Node `json:"nodes"`
	// Ring lists the hosts in the order of the cables, if they make one.
	Ring []string `json:"ring,omitempty"`
}

// A Node is the inventory and the findings of one host.
type Node struct {
	Host         string             `json:"host"`
	Libraries    backends.Libraries `json:"libraries"`
	Drivers      map[string]string  `json:"drivers"` // versions, with the kernel's
	NIXLBackend  nixl.Backend       `json:"nixl_backend"`
	NIXLEvidence string             `json:"nixl_backend_evidence"`
	// Engines are those that run in Python, and whose library is installed.
	Engines backends.Libraries `json:"engines,omitempty"`
	// NIXLTakesGPU says whether NIXL registered a GPU buffer. It is nil if that was not tried.
	NIXLTakesGPU *bool `json:"nixl_registers_gpu_memory,omitempty"`
	// CPUs are those that some task's ranks may use, and CPUQuota is a cgroup's limit on them.
	CPUs     []int   `json:"cpus"`
	CPUQuota float64 `json:"cpu_quota,omitempty"`
	// LockLimit is the bytes that a rank may pin, or nil for no limit.
	LockLimit *uint64   `json:"locked_memory_limit_bytes"`
	PeerMem   bool      `json:"peermem"`
	GPUs      []GPU     `json:"gpus"`
	NICs      []NIC     `json:"nics"`
	Findings  []Finding `json:"findings"`
}

// A GPU is one that some task of the node can see.
type GPU struct {
	UUID       string `json:"uuid"`
	Model      string `json:"model"`
	PCIAddress string `json:"pci_address"`
	Firmware   string `json:"firmware,omitempty"`
	Integrated bool   `json:"integrated"`
	GPUDirect  bool   `json:"gpudirect_rdma"`
	DMABuf     bool   `json:"dma_buf"`
	// NVLinkDomain is empty unless NVLink may join the GPU to other nodes.
	NVLinkDomain string          `json:"nvlink_domain,omitempty"`
	PCIe         []host.PCIeLink `json:"pcie,omitempty"`
	Pairing      host.Pairing    `json:"pairing,omitzero"`
}

// A NIC is one port of an RDMA device.
type NIC struct {
	host.NIC
	Firmware string `json:"firmware,omitempty"`
	Board    string `json:"board,omitempty"`
	// MTU is the netdev's, on RoCE, and RDMAMTU the largest payload of a packet.
	MTU      int             `json:"mtu,omitempty"`
	RDMAMTU  int             `json:"rdma_mtu,omitempty"`
	GID      *GID            `json:"gid,omitempty"`
	PCIe     []host.PCIeLink `json:"pcie,omitempty"`
	Counters host.Counters   `json:"counters,omitempty"` // of errors and congestion, if not zero
}

// A GID is the one that a port would connect with.
type GID struct {
	Index   int    `json:"index"`
	Address string `json:"address"`
}

// A Finding is something to know about a node, with what to do.
type Finding struct {
	Severity string `json:"severity"`
	Check    string `json:"check"`
	Message  string `json:"message"`
}

func (n *Node) addf(severity, check, format string, args ...any) {
	n.add(Finding{severity, check, fmt.Sprintf(format, args...)})
}

func (n *Node) add(f Finding) {
	if !slices.Contains(n.Findings, f) {
		n.Findings = append(n.Findings, f)
	}
}

func (n *Node) activeNICs() []NIC { return lists.Filter(n.NICs, NIC.Active) }

// carriesRoCE says whether the port is up, and has an address to connect with.
func (n NIC) carriesRoCE() bool { return n.Active() && n.LinkLayer == host.Ethernet && n.GID != nil }

// HasError says whether any node has a finding of severity Error.
func (r Report) HasError() bool {
	return slices.ContainsFunc(r.Nodes, func(n Node) bool {
		return slices.ContainsFunc(n.Findings, func(f Finding) bool { return f.Severity == Error })
	})
}
