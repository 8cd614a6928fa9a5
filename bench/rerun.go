package bench

import (
	"fmt"
	"os"
	"strings"

	"epbench/internal/config"
	"epbench/internal/placement"
)

// rerunCommand returns a command line that measures one case once, in a job of the same shape.
func rerunCommand(c *placement.Cluster, wanted config.Case) string {
	words := append(launcherWords(c), os.Args[0])
	words = append(words, wanted.FlagsWithout("repeat")...)
	if sysfs := c.Tasks[c.Task.Index].Sysfs; sysfs != "/sys" {
		words = append(words, "--sysfs="+sysfs)
	}
	return config.ShellLine(words)
}

func launcherWords(c *placement.Cluster) []string {
	task := c.Task
	switch {
	case task.ByHand:
		return []string{"env", fmt.Sprint("WORLD_SIZE=", task.Count)}
	case task.Launch.Name == "none":
		return nil
	case task.Launch.Name == "slurm":
		return srunWords(c)
	case task.Launch.Name == "torchrun":
		return torchrunWords(c)
	}
	words := []string{"mpirun", "-n", fmt.Sprint(task.Count)}
	if c.Nodes > 1 {
		var slots []string
		for _, tasks := range c.TasksByNode() {
			slots = append(slots, fmt.Sprintf("%s:%d", c.Tasks[tasks[0]].Name, len(tasks)))
		}
		words = append(words, "-host", strings.Join(slots, ","))
	}
	return words
}

// torchrunWords gives the line to run on every node. It names task 0's node for the
// rendezvous, since c10d needs no flag that differs from node to node.
func torchrunWords(c *placement.Cluster) []string {
	words := []string{"torchrun", "--standalone"}
	if c.Nodes > 1 {
		words = []string{"torchrun", fmt.Sprint("--nnodes=", c.Nodes), "--rdzv-backend=c10d", "--rdzv-endpoint=" + c.Tasks[0].Name}
	}
	return append(words, fmt.Sprint("--nproc-per-node=", len(c.TasksByNode()[0])), "--no-python")
}

func srunWords(c *placement.Cluster) []string {
	words := []string{"srun", fmt.Sprint("--nodes=", c.Nodes), fmt.Sprint("--ntasks=", c.Task.Count)}
	for _, option := range [][2]string{
		{"nodelist", "SLURM_STEP_NODELIST"}, {"partition", "SLURM_JOB_PARTITION"}, {"cpus-per-task", "SLURM_CPUS_PER_TASK"}, {"mpi", "SLURM_MPI_TYPE"},
	} {
		if value := os.Getenv(option[1]); value != "" {
			words = append(words, "--"+option[0]+"="+value)
		}
	}
	if gpus := os.Getenv("SLURM_GPUS_ON_NODE"); gpus != "" {
		words = append(words, "--gpus-per-node="+gpus)
	}
	return words
}
