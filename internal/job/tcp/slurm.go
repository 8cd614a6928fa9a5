package tcp

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// readSlurmStep fills in the job and its hosts from what srun sets.
func (r *Rendezvous) readSlurmStep() error {
	job, step := os.Getenv("SLURM_JOB_ID"), os.Getenv("SLURM_STEP_ID")
	if job == "" || step == "" {
		return errors.New("srun set no SLURM_JOB_ID or SLURM_STEP_ID; pass --master-addr with the name of task 0's node")
	}
	r.Job = fmt.Sprintf("slurm %s %s.%s", os.Getenv("SLURM_CLUSTER_NAME"), job, step)

	list := os.Getenv("SLURM_STEP_NODELIST")
	nodes, err := expandHostlist(list)
	if err != nil {
		return fmt.Errorf("SLURM_STEP_NODELIST is %.80q: %w; pass --master-addr with the name of task 0's node", list, err)
	}
	distribution := os.Getenv("SLURM_DISTRIBUTION")
	r.Names = hostsByTask(nodes, os.Getenv("SLURM_STEP_TASKS_PER_NODE"), distribution, r.Tasks)
	if !agreesWithThisNode(r.Names, nodes) {
		r.Names = nil
	}
	switch {
	case len(nodes) == 1:
		r.Host = loopback
	case strings.HasPrefix(distribution, "arbitrary"):
		// Slurm sorts the list, and tells only task 0's own node that it has task 0.
		r.Host, r.otherHosts = nodes[0], nodes[1:]
		if node, tasks := thisNode(nodes); slices.Contains(tasks, 0) {
			r.Host, r.otherHosts = node, nil
		}
	default:
		r.Host = nodes[0]
	}
	return nil
}

// thisNode returns this node's name and its tasks, or nothing if srun did not say.
func thisNode(nodes []string) (node string, tasks []int) {
	index, err := strconv.Atoi(os.Getenv("SLURM_NODEID"))
	if err != nil || index < 0 || index >= len(nodes) {
		return "", nil
	}
	for text := range strings.SplitSeq(os.Getenv("SLURM_GTIDS"), ",") {
		if task, err := strconv.Atoi(text); err == nil && task >= 0 {
			tasks = append(tasks, task)
		}
	}
	return nodes[index], tasks
}

// agreesWithThisNode guards against a layout other than the one assumed: to
// blame the wrong node is worse than to name none.
func agreesWithThisNode(names, nodes []string) bool {
	node, tasks := thisNode(nodes)
	return !slices.ContainsFunc(tasks, func(task int) bool { return task >= len(names) || names[task] != node })
}

// hostsByTask lays the tasks out as srun did, or returns nil if it cannot tell how.
func hostsByTask(nodes []string, perNode, distribution string, tasks int) []string {
	counts := expandCounts(perNode, len(nodes), tasks)
	if counts == nil {
		return nil
	}
	var turn int // how many tasks a node takes before the next one does
	switch acrossNodes, _, _ := strings.Cut(strings.ReplaceAll(distribution, ",", ":"), ":"); acrossNodes {
	case "", "*", "block":
		turn = tasks
	case "cyclic":
		turn = 1
	default:
		return nil
	}
	var names []string
	for len(names) < tasks {
		for i, node := range nodes {
			taken := min(turn, counts[i])
			counts[i] -= taken
			names = append(names, slices.Repeat([]string{node}, taken)...)
		}
	}
	return names
}

// expandCounts turns "2(x3),1" into 2, 2, 2, 1. It returns nil unless that
// accounts for exactly these nodes and tasks.
func expandCounts(text string, nodes, tasks int) []int {
	var counts []int
	for item := range strings.SplitSeq(text, ",") {
		countText, repeatText, repeated := strings.Cut(strings.TrimSuffix(item, ")"), "(x")
		if !repeated {
			repeatText = "1"
		}
		count, _ := strconv.Atoi(countText) // what is no number is out of range
		repeat, _ := strconv.Atoi(repeatText)
		if count < 1 || count > tasks || repeat < 1 || repeat > nodes-len(counts) {
			return nil
		}
		counts = append(counts, slices.Repeat([]int{count}, repeat)...)
		tasks -= count * repeat
	}
	if len(counts) != nodes || tasks != 0 {
		return nil
	}
	return counts
}
