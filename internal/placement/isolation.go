package placement

import (
	"errors"
	"slices"

	"epbench/internal/config"
	"epbench/internal/device"
)

// avoidUnmappablePeers sends a node's traffic over the network if its ranks cannot map each
// other's memory, because their tasks see only their own GPUs or are in separate containers.
// Whether that stops them depends on how it was done, so only a trial can tell.
func (p *Placement) avoidUnmappablePeers() error {
	if p.Asked.Transport != config.Auto || p.Resolved.NVLinkBackend != "" {
		return nil
	}
	var note string
	switch {
	case p.hidesPeers():
		note = "CUDA IPC cannot reach GPUs that are hidden from a task, so traffic inside a node goes over the network; " +
			"let each task see all of its node's GPUs, as srun's --gpus-per-node or --gpu-bind=none does"
	case p.Resolved.Isolated:
		note = "tasks in separate containers cannot share memory, so traffic inside a node goes over the network; " +
			"run one task per node, or let a node's tasks share their namespaces"
	default:
		return nil
	}
	err := p.tryInside("")
	if err != nil && !p.Cluster.Task.Broken() {
		err = p.tryInside(config.NVLinkNone)
		if err == nil {
			p.Resolved.NVLinkBackend = config.NVLinkNone
			p.degrade(note)
		}
	}
	if p.Cluster.Task.Broken() {
		return err
	}
	return nil // if neither works, the usual paths will say why
}

// isolatesTasks says whether any two tasks of one node are in different user or PID namespaces.
func (c *Cluster) isolatesTasks() bool {
	return slices.ContainsFunc(c.TasksByNode(), func(tasks []int) bool {
		return slices.ContainsFunc(tasks, func(task int) bool { return c.Tasks[task].Namespaces != c.Tasks[tasks[0]].Namespaces })
	})
}

// hidesPeers says whether any rank cannot see the GPU of another on its node.
func (p *Placement) hidesPeers() bool {
	if !p.OnGPU() {
		return false
	}
	for _, ranks := range p.RanksByNode() {
		for _, rank := range ranks {
			for _, peer := range ranks {
				if !slices.ContainsFunc(p.Node(rank).Visible, func(gpu device.Info) bool { return gpu.UUID == p.Ranks[peer].GPU.UUID }) {
					return true
				}
			}
		}
	}
	return false
}

// tryInside runs a trial of the paths that a value of --nvlink-backend leads to.
func (p *Placement) tryInside(backend string) error {
	other := *p
	other.Resolved.NVLinkBackend = backend
	other.Asked.UseEtcd = false
	if err := other.choosePaths(); err != nil {
		return err
	}
	if other.Resolved.Paths.InTask() {
		return errors.New("a failed trial of MPI would end the job")
	}
	_, err := other.try(other.Resolved.Paths)
	return err
}
