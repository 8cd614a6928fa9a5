package bench

import (
	"errors"
	"fmt"
	"slices"

	"epbench/internal/config"
	"epbench/internal/device/cuda"
	"epbench/internal/host"
	"epbench/internal/workload"
)

// A seat is where one rank runs.
type seat struct {
	Task    int
	GPU     cuda.GPU // zero on the CPU
	CPUs    []int
	Crowded bool // ranks outnumber the CPUs there

	// For pairing with NICs: the PCI address of each GPU in use on the node, by
	// rank, and this rank's place among them.
	NodeGPUs []string
	OnNode   int
	Sysfs    string

	// Excerpt is the rank's part of a trace, which only its own task has.
	Excerpt workload.Excerpt
}

// seatRanks settles the device and the number of ranks, and gives each its GPU and cores.
func (p *plan) seatRanks() (err error) {
	c := p.cluster
	if p.Device, err = c.chooseDevice(p.Device); err != nil {
		return err
	}
	for task, gpus := range p.gpusByTask() {
		p.ranksByTask = append(p.ranksByTask, len(gpus))
		for _, gpu := range gpus {
			p.seats = append(p.seats, seat{Task: task, GPU: gpu, Sysfs: c.sites[task].Sysfs})
			p.NodeOf = append(p.NodeOf, c.nodeOf[task])
		}
	}
	if err := p.chooseWork(); err != nil {
		return err
	}
	if p.Device == config.DeviceCUDA {
		p.judgeGPUs()
	}
	for _, ranks := range groupBy(len(p.seats), func(rank int) int { return p.NodeOf[rank] }) {
		addresses := make([]string, len(ranks))
		for i, rank := range ranks {
			addresses[i], p.seats[rank].NodeGPUs, p.seats[rank].OnNode = p.seats[rank].GPU.PCIAddress, addresses, i
		}
	}
	for _, ranks := range p.ranksByKernel() {
		p.shareCPUs(ranks)
	}
	return p.avoidHiddenGPUs()
}

// chooseDevice never settles for the CPU where anyone expects a GPU.
func (c *cluster) chooseDevice(wanted string) (string, error) {
	anyGPU := slices.ContainsFunc(c.sites, func(s site) bool { return len(s.Visible) > 0 })
	problems := make([]string, len(c.sites))
	for task, s := range c.sites {
		switch {
		case wanted == config.DeviceCPU || len(s.Visible) > 0:
		case s.Granted != "":
			problems[task] = fmt.Sprintf("GPUs were granted (%s) but cannot be used: %s", s.Granted, s.WhyNone)
		case wanted == config.DeviceCUDA:
			problems[task] = "--device=cuda: " + s.WhyNone
		case anyGPU:
			problems[task] = "other tasks have GPUs, but here there is " + s.WhyNone
		}
	}
	if err := c.task.FirstProblem(problems); err != nil {
		return "", fmt.Errorf("%w; to measure on the CPU instead, pass --device=cpu", err)
	}
	if anyGPU {
		return config.DeviceCUDA, nil
	}
	return config.DeviceCPU, nil
}

// gpusByTask has an entry for each rank of each task, which is zero on the CPU.
func (p *plan) gpusByTask() [][]cuda.GPU {
	c := p.cluster
	if p.Device == config.DeviceCPU {
		ranks := p.NumProcesses
		if ranks == 0 {
			ranks = 1
			if c.task.Launch.Name == "none" {
				ranks = 2
			}
		}
		return slices.Repeat([][]cuda.GPU{make([]cuda.GPU, ranks)}, len(c.sites))
	}
	gpus := make([][]cuda.GPU, len(c.sites))
	for _, tasks := range groupBy(len(c.sites), func(task int) int { return c.nodeOf[task] }) {
		visible := make([][]string, len(tasks))
		for i, task := range tasks {
			for _, gpu := range c.sites[task].Visible {
				visible[i] = append(visible[i], gpu.UUID)
			}
		}
		for i, uuids := range host.ShareGPUs(visible, p.NumProcesses) {
			for _, uuid := range uuids {
				gpus[tasks[i]] = append(gpus[tasks[i]], c.sites[tasks[i]].Visible[slices.Index(visible[i], uuid)])
			}
		}
	}
	return gpus
}

// judgeGPUs says why the GPUs' figures would not be their own.
func (p *plan) judgeGPUs() {
	if p.emulated = slices.ContainsFunc(p.cluster.sites, func(s site) bool { return s.Emulated }); p.emulated {
		p.degrade("the GPUs are emulated on the CPU, so the times say nothing of any hardware")
	}
	for _, ranks := range groupBy(len(p.seats), func(rank int) string { return p.seats[rank].GPU.UUID }) {
		if len(ranks) > 1 && !p.sharesGPUs {
			p.sharesGPUs = true
			p.degrade(fmt.Sprintf("ranks share a GPU, and take turns on it (%d on one of %s); run no more ranks than GPUs, or ask for more GPUs",
				len(ranks), p.siteOf(ranks[0]).Name))
		}
	}
}

// avoidHiddenGPUs sends a node's traffic over the network if its tasks see only
// their own GPUs and that stops CUDA IPC. Whether it does depends on how they
// were hidden, so only a trial can tell.
func (p *plan) avoidHiddenGPUs() error {
	if p.Transport != config.Auto || p.NVLinkBackend != "" || !p.hidesPeers() {
		return nil
	}
	err := p.tryInside("")
	if err != nil && !p.cluster.task.Broken() {
		if err = p.tryInside(config.NVLinkNone); err == nil {
			p.NVLinkBackend = config.NVLinkNone
			p.degrade("CUDA IPC cannot reach GPUs that are hidden from a task, so traffic inside a node goes over the network; " +
				"let each task see all of its node's GPUs, as srun's --gpus-per-node or --gpu-bind=none does")
		}
	}
	if p.cluster.task.Broken() {
		return err
	}
	return nil // if neither works, the usual paths will say why
}

// hidesPeers says whether any rank cannot see the GPU of another on its node.
func (p *plan) hidesPeers() bool {
	if p.Device != config.DeviceCUDA {
		return false
	}
	for _, ranks := range groupBy(len(p.seats), func(rank int) int { return p.NodeOf[rank] }) {
		for _, rank := range ranks {
			for _, peer := range ranks {
				if !slices.ContainsFunc(p.siteOf(rank).Visible, func(gpu cuda.GPU) bool { return gpu.UUID == p.seats[peer].GPU.UUID }) {
					return true
				}
			}
		}
	}
	return false
}

// tryInside proves the paths that a value of --nvlink-backend leads to.
func (p *plan) tryInside(backend string) error {
	other := *p
	other.NVLinkBackend, other.UseEtcd = backend, false
	if err := other.choosePaths(); err != nil {
		return err
	}
	if other.Paths.InTask() {
		return errors.New("a failed trial of MPI would end the job")
	}
	return other.try(other.Paths)
}
