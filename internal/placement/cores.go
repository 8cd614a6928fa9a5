package placement

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"

	"epbench/internal/host"
	"epbench/internal/lists"
)

// shareCPUs gives cores to the ranks of one machine, and says if they do not fit.
func (p *Placement) shareCPUs(ranks []int) {
	coreOf := map[int]int{}
	for _, rank := range ranks {
		maps.Copy(coreOf, p.Node(rank).Cores)
	}
	allowed := p.allowedCPUs(ranks, slices.Sorted(maps.Keys(coreOf)))
	fitting := host.UnsharedRanks(allowed) // how many ranks can have a CPU to themselves
	node := p.Node(ranks[0])
	if near := p.nearCPUs(ranks, allowed); host.UnsharedRanks(near) == fitting {
		allowed = near
	} else {
		p.warn(p.nodeNote("too few of the CPUs allowed on %s are near its GPUs, so ranks may run far from theirs", node.Name))
	}
	cores := make([][]int, len(ranks))
	for i, share := range host.ShareCPUs(allowed, coreOf) {
		p.Ranks[ranks[i]].CPUs = share
		p.Ranks[ranks[i]].Crowded = fitting < len(ranks)
		for _, cpu := range share {
			cores[i] = append(cores[i], coreOf[cpu])
		}
	}

	switch {
	case fitting < len(ranks):
		note := p.nodeNote("ranks outnumber cores on %s: %d ranks share %s; %s", node.Name, len(ranks), lists.Count(fitting, "CPU"), p.moreCPUs(coreOf))
		p.degrade(note)
		if p.Cluster.underSrun() { // srun's default is one CPU a task
			p.Urgent = cmp.Or(p.Urgent, note)
		}
	case node.CPUQuota > 0 && node.CPUQuota < float64(len(ranks)):
		p.degrade(p.nodeNote("ranks outnumber cores on %s: %d ranks share a cgroup quota of %g CPUs; raise the container's CPU limit", node.Name, len(ranks), node.CPUQuota))
	case host.UnsharedRanks(cores) < len(ranks):
		p.warn(p.nodeNote("ranks on %s run on hyperthreads of the same core; %s", node.Name, p.moreCPUs(coreOf)))
	}
}

// allowedCPUs limits each rank to its task's CPUs. But Slurm assigns those with no regard to GPUs, so under Slurm a
// rank on a GPU may use any CPU of the step.
func (p *Placement) allowedCPUs(ranks, ofAllTasks []int) [][]int {
	allowed := make([][]int, len(ranks))
	for i, rank := range ranks {
		allowed[i] = p.Node(rank).CPUs
		if p.OnGPU() && p.Cluster.Task.Launch.Name == "slurm" {
			allowed[i] = ofAllTasks
		}
	}
	return allowed
}

// nearCPUs narrows each rank's CPUs to those near its GPU, where that is known.
func (p *Placement) nearCPUs(ranks []int, allowed [][]int) [][]int {
	narrowed := slices.Clone(allowed)
	for i, rank := range ranks {
		if near := p.Node(rank).NearCPUs[p.Ranks[rank].GPU.UUID]; len(near) > 0 {
			narrowed[i] = slices.DeleteFunc(slices.Clone(allowed[i]), func(cpu int) bool { return !slices.Contains(near, cpu) })
		}
		if len(narrowed[i]) == 0 {
			return nil
		}
	}
	return narrowed
}

// underSrun says whether srun started the tasks, or the torchrun that did.
func (c *Cluster) underSrun() bool {
	launcher := c.Task.Launch.Name
	return launcher == "slurm" || launcher == "torchrun" && os.Getenv("SLURM_STEP_NUM_TASKS") != ""
}

// moreCPUs returns advice on how to give each rank a core under this launcher.
func (p *Placement) moreCPUs(coreOf map[int]int) string {
	switch launcher := p.Cluster.Task.Launch.Name; {
	case p.Cluster.underSrun():
		ranks := slices.Max(p.RanksByTask)
		if launcher == "torchrun" { // torchrun is srun's only task on the node
			ranks = len(slices.MaxFunc(p.RanksByNode(), func(a, b []int) int { return len(a) - len(b) }))
		}
		threadsPerCore := 1 // Slurm counts each as a CPU
		threads := map[int]int{}
		for _, core := range coreOf {
			threads[core]++
			threadsPerCore = max(threadsPerCore, threads[core])
		}
		return fmt.Sprintf("ask srun for --cpus-per-task=%d or more", threadsPerCore*ranks)
	case launcher == "torchrun":
		return "lower --nproc-per-node, or allow more CPUs"
	case launcher == "none":
		return "lower --num-processes, or allow more CPUs"
	}
	return "run fewer ranks, or loosen the launcher's --bind-to"
}
