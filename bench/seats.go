package bench

import (
	"fmt"
	"slices"

	"epbench/internal/config"
	"epbench/internal/device/cuda"
	"epbench/internal/host"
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
	if p.Work, err = p.Workload(len(p.seats)); err != nil {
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
	return nil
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
