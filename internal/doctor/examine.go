package doctor

import (
	"encoding/json"
	"slices"
	"time"

	"epbench/internal/backends"
	"epbench/internal/job"
	"epbench/internal/lists"
	"epbench/ring"
)

// A survey is a Node with the further data that the checks need and the report does not show.
type survey struct {
	Node
	Ports []ring.Port
	Env   ring.Env
	// Unfinished says that a probe hung, so missing data is not evidence of missing hardware.
	Unfinished bool

	tasks  []int
	routes []route // that it must have
}

// A cluster has a survey for each node, in the order of their first tasks.
type cluster []*survey

// Examine inspects every task's node, and returns the report on task 0. The probes run in a rank, because
// a rank's limits are the ones that matter, and NIXL cannot start in a process that has loaded MPI.
func Examine(task *job.Task, sysfs, python string, timeout time.Duration) (report Report, err error) {
	input := job.Encode(probeOptions{sysfs, python, backends.FindMPI(task.Launch), task.Launch.DefaultBinding, timeout})
	results, err := task.Run(job.Run{Ranks: slices.Repeat([]int{1}, task.Count), Inputs: [][]byte{input}, Role: Role})
	if err != nil {
		return report, err
	}
	var c cluster
	mine, err := job.Scatter(task, func(func()) ([]followUp, error) {
		if c, err = mergeByHost(results.Summaries); err != nil {
			return nil, err
		}
		report.Ring = c.check()
		return c.followUps(task.Count), nil
	})
	if err != nil {
		return report, err
	}
	done, err := job.Allgather(task, mine.run(sysfs))
	if err != nil {
		return report, err
	}
	for _, s := range c {
		report.Nodes = append(report.Nodes, s.finish(done[s.tasks[0]]))
	}
	return report, nil
}

func mergeByHost(summaries [][]byte) (c cluster, err error) {
	byHost := map[string]*survey{}
	for task, summary := range summaries {
		s := &survey{tasks: []int{task}}
		if err := json.Unmarshal(summary, s); err != nil {
			return nil, err
		}
		if known := byHost[s.Host]; known != nil {
			known.merge(s)
		} else {
			byHost[s.Host] = s
			c = append(c, s)
		}
	}
	return c, nil
}

// merge adds the survey of another task on the same node, which may see other GPUs and faults.
func (s *survey) merge(other *survey) {
	s.tasks = append(s.tasks, other.tasks...)
	s.Unfinished = s.Unfinished || other.Unfinished
	s.CPUs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.CPUs, other.CPUs))))
	for _, gpu := range other.GPUs {
		if !slices.ContainsFunc(s.GPUs, func(g GPU) bool { return g.UUID == gpu.UUID }) {
			s.GPUs = append(s.GPUs, gpu)
		}
	}
	for _, f := range other.Findings {
		s.add(f)
	}
}

// check runs the checks that need all of a node's tasks, or all nodes. It returns the ring's order.
func (c cluster) check() []string {
	whole := cluster(lists.Filter(c, func(s *survey) bool { return !s.Unfinished }))
	var order []string
	if len(whole) == len(c) {
		order = c.checkRing()
	}
	whole.checkLinks()
	whole.checkAddresses()
	whole.compareBackends()
	whole.compare(order != nil)
	for _, s := range whole {
		s.checkCPUs()
		s.checkGPUDirect()
		s.checkCounters(order != nil)
	}
	return order
}
