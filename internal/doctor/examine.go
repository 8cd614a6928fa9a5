package doctor

import (
	"encoding/json"
	"slices"
	"time"

	"epbench/internal/backends"
	"epbench/internal/job"
	"epbench/ring"
)

// A site is a node, with what is needed to judge it and not shown.
type site struct {
	Node
	Ports []ring.Port
	Env   ring.Env
	// Unfinished says that a check hung, so that what is missing means nothing.
	Unfinished bool

	tasks  []int
	routes []route // that it must have
}

// A cluster has a site for each node, in the order of their first tasks.
type cluster []*site

// Examine looks at every task's node, and returns the report on task 0. A rank
// does the looking: its limits are those that count, and NIXL cannot start in a
// process that holds MPI.
func Examine(task *job.Task, sysfs, python string, timeout time.Duration) (report Report, err error) {
	input := job.Encode(brief{sysfs, python, backends.FindMPI(task.Launch), task.Launch.DefaultBinding, timeout})
	results, err := task.Run(job.Run{Ranks: slices.Repeat([]int{1}, task.Count), Inputs: [][]byte{input}, Role: Role})
	if err != nil {
		return report, err
	}
	var c cluster
	mine, err := job.Scatter(task, func(func()) ([]errand, error) {
		if c, err = gather(results.Summaries); err != nil {
			return nil, err
		}
		report.Ring = c.judge()
		return c.errands(task.Count), nil
	})
	if err != nil {
		return report, err
	}
	done, err := job.Allgather(task, mine.carryOut(sysfs))
	if err != nil {
		return report, err
	}
	for _, s := range c {
		report.Nodes = append(report.Nodes, s.finish(done[s.tasks[0]]))
	}
	return report, nil
}

func gather(summaries [][]byte) (c cluster, err error) {
	byHost := map[string]*site{}
	for task, summary := range summaries {
		s := &site{tasks: []int{task}}
		if err := json.Unmarshal(summary, s); err != nil {
			return nil, err
		}
		if known := byHost[s.Host]; known != nil {
			known.merge(s)
		} else {
			byHost[s.Host], c = s, append(c, s)
		}
	}
	return c, nil
}

// merge adds another task of the node, which may see other GPUs and other trouble.
func (s *site) merge(other *site) {
	s.tasks, s.Unfinished = append(s.tasks, other.tasks...), s.Unfinished || other.Unfinished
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

// judge finds what takes all of a node's tasks to see, or all nodes. It returns the ring's order.
func (c cluster) judge() []string {
	whole := cluster(filter(c, func(s *site) bool { return !s.Unfinished }))
	var order []string
	if len(whole) == len(c) {
		order = c.judgeRing()
	}
	whole.judgeLinks()
	whole.judgeAddresses()
	whole.compareBackends()
	whole.compare(order != nil)
	for _, s := range whole {
		s.judgeCPUs()
		s.judgeGPUDirect()
		s.judgeCounters(order != nil)
	}
	return order
}
