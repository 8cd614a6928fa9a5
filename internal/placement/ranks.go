package placement

import (
	"fmt"
	"slices"

	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/host"
	"epbench/internal/lists"
	"epbench/internal/workload"
)

// A Rank is where one rank runs.
type Rank struct {
	Number  int
	Task    int
	GPU     device.Info // zero on the CPU
	CPUs    []int
	Crowded bool // ranks outnumber the CPUs there

	// These pair the rank with NICs. NodeGPUs is the PCI address of each GPU in use
	// on the node, in the order of the ranks, and OnNode is this rank's index there.
	NodeGPUs []string
	OnNode   int
	Sysfs    string

	// Excerpt is the rank's part of a trace, which only its own task has.
	Excerpt workload.Excerpt
}

// placeRanks settles the device and the number of ranks, and gives each its GPU and cores.
// Processes is the number of ranks a task, or 0 for the default.
func (p *Placement) placeRanks(wantedDevice string, processes int) error {
	c := p.Cluster
	chosen, err := c.chooseDevice(wantedDevice)
	if err != nil {
		return err
	}
	p.Resolved.Device = chosen
	p.Resolved.Isolated = c.isolatesTasks()
	if processes == 0 && c.Task.Launch.Name == "torchrun" { // torchrun starts a process for each GPU that is to be used
		processes = 1
	}
	for task, gpus := range p.gpusByTask(processes) {
		p.RanksByTask = append(p.RanksByTask, len(gpus))
		for _, gpu := range gpus {
			p.Ranks = append(p.Ranks, Rank{Number: len(p.Ranks), Task: task, GPU: gpu, Sysfs: c.Tasks[task].Sysfs})
			p.Resolved.NodeOf = append(p.Resolved.NodeOf, c.NodeOf[task])
		}
	}
	if err := p.chooseWork(); err != nil {
		return err
	}
	if p.OnGPU() {
		p.judgeGPUs()
	}
	for _, ranks := range p.RanksByNode() {
		addresses := make([]string, len(ranks))
		for i, rank := range ranks {
			addresses[i] = p.Ranks[rank].GPU.PCIAddress
			p.Ranks[rank].NodeGPUs = addresses
			p.Ranks[rank].OnNode = i
		}
	}
	for _, ranks := range p.ranksByKernel() {
		p.shareCPUs(ranks)
	}
	return nil
}

// OnGPU says whether the ranks run on GPUs.
func (p *Placement) OnGPU() bool { return p.Resolved.Device != config.DeviceCPU }

// chooseDevice resolves --device. It never falls back to the CPU if any task has, or was granted, a GPU.
func (c *Cluster) chooseDevice(wanted string) (string, error) {
	anyGPU := slices.ContainsFunc(c.Tasks, func(node Node) bool { return len(node.Visible) > 0 })
	problems := make([]string, len(c.Tasks))
	for task, node := range c.Tasks {
		switch {
		case wanted == config.DeviceCPU || len(node.Visible) > 0:
		case node.Granted != "":
			problems[task] = fmt.Sprintf("GPUs were granted (%s) but cannot be used: %s", node.Granted, node.WhyNone)
		case wanted == config.DeviceCUDA:
			problems[task] = "--device=cuda: " + node.WhyNone
		case anyGPU:
			problems[task] = "other tasks have GPUs, but here there is " + node.WhyNone
		}
	}
	if err := c.Task.FirstProblem(problems); err != nil {
		return "", fmt.Errorf("%w; to measure on the CPU instead, pass --device=cpu", err)
	}
	if anyGPU {
		return config.DeviceCUDA, nil
	}
	return config.DeviceCPU, nil
}

// gpusByTask has an entry for each rank of each task, which is zero on the CPU.
func (p *Placement) gpusByTask(processes int) [][]device.Info {
	c := p.Cluster
	if p.Resolved.Device == config.DeviceCPU {
		ranks := processes
		if ranks == 0 {
			ranks = 1
			if c.Task.Launch.Name == "none" {
				ranks = 2
			}
		}
		return slices.Repeat([][]device.Info{make([]device.Info, ranks)}, len(c.Tasks))
	}
	gpus := make([][]device.Info, len(c.Tasks))
	for _, tasks := range c.TasksByNode() {
		visible := make([][]string, len(tasks))
		for i, task := range tasks {
			for _, gpu := range c.Tasks[task].Visible {
				visible[i] = append(visible[i], gpu.UUID)
			}
		}
		for i, uuids := range host.ShareGPUs(visible, processes) {
			for _, uuid := range uuids {
				gpus[tasks[i]] = append(gpus[tasks[i]], c.Tasks[tasks[i]].Visible[slices.Index(visible[i], uuid)])
			}
		}
	}
	return gpus
}

// judgeGPUs marks the case as degraded if its GPUs are emulated or shared.
func (p *Placement) judgeGPUs() {
	p.Emulated = slices.ContainsFunc(p.Cluster.Tasks, func(node Node) bool { return node.Emulated })
	if p.Emulated {
		p.degrade("the GPUs are emulated on the CPU, so the times say nothing of any hardware")
	}
	for _, ranks := range lists.GroupBy(lists.Below(len(p.Ranks)), func(rank int) string { return p.Ranks[rank].GPU.UUID }) {
		if len(ranks) > 1 && !p.SharesGPUs {
			p.SharesGPUs = true
			p.degrade(fmt.Sprintf("%d ranks share a GPU on %s, and take turns on it; run no more ranks than GPUs, or ask for more GPUs",
				len(ranks), p.Node(ranks[0]).Name))
		}
	}
}
