package bench

import (
	"errors"
	"slices"

	"epbench/internal/device/cpu"
	"epbench/internal/host"
	"epbench/internal/job"
)

// A site is what one task finds where it runs.
type site struct {
	host.Machine
	SIMD          string
	EvictionBytes int64
	Problem       string
}

// A cluster is every task's site. All tasks hold the same one, and so make the
// same plans without another word.
type cluster struct {
	task   *job.Task
	sites  []site
	nodeOf []int // by task
	nodes  int
}

func survey(task *job.Task) (*cluster, error) {
	// The launcher's own binding is for one rank a task, and a user's stands.
	unasked, err := job.Allgather(task, task.Launch.DefaultBinding)
	if err != nil {
		return nil, err
	}
	c := &cluster{task: task}
	if c.sites, err = job.Allgather(task, inspect(!slices.Contains(unasked, false))); err != nil {
		return nil, err
	}

	numbers := map[[2]string]int{}
	problems := make([]string, len(c.sites))
	for i, s := range c.sites {
		key := [2]string{s.Name, s.Kernel}
		if _, known := numbers[key]; !known {
			numbers[key] = len(numbers)
		}
		c.nodeOf, task.Hosts, problems[i] = append(c.nodeOf, numbers[key]), append(task.Hosts, s.Name), s.Problem
	}
	c.nodes = len(numbers)
	if err := task.FirstProblem(problems); err != nil {
		return nil, refusal{err}
	}
	return c, nil
}

func inspect(unbind bool) site {
	machine, errMachine := host.Inspect(unbind)
	simd, errSIMD := cpu.Kernels()
	s := site{Machine: machine, SIMD: simd, EvictionBytes: cpu.EvictionBytes()}
	if err := errors.Join(errMachine, errSIMD); err != nil {
		s.Problem = err.Error()
	}
	return s
}

// distinct lists the values that sites give, in the order of their first showing.
func (c *cluster) distinct(value func(site) string) (values []string) {
	for _, s := range c.sites {
		if v := value(s); !slices.Contains(values, v) {
			values = append(values, v)
		}
	}
	return values
}
