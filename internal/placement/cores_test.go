package placement

import (
	"fmt"
	"slices"
	"testing"

	"epbench/internal/ranges"
)

func TestCores(t *testing.T) {
	// As Slurm's cyclic layout has it: a core for each task, from the sockets in turn.
	var taskPerGPU []Node
	for task := range 8 {
		core := task%2*56 + task/2
		taskPerGPU = append(taskPerGPU, dgx("n1", fmt.Sprint(core, ",", core+112), fmt.Sprint(task)))
	}
	limited := dgx("n1", "0-3", "0-3")
	limited.CPUQuota = 1.5

	for _, test := range []struct {
		name, launcher     string
		nodes              []Node
		cpus               []string
		degraded, warnings string
	}{
		{
			name: "a whole node", launcher: "slurm", nodes: []Node{dgx("n1", "0-223", "0-7")},
			cpus: []string{"0-13,112-125", "14-27,126-139", "28-41,140-153", "42-55,154-167", "56-69,168-181", "70-83,182-195", "84-97,196-209", "98-111,210-223"},
		},
		{
			name: "GPUs out of order", launcher: "none", nodes: []Node{dgx("n1", "0-223", "7,0")},
			cpus: []string{"56-111,168-223", "0-55,112-167"},
		},
		{
			name: "Slurm's tasks trade cores", launcher: "slurm", nodes: taskPerGPU,
			cpus: []string{"0,112", "1,113", "2,114", "3,115", "56,168", "57,169", "58,170", "59,171"},
		},
		{
			name: "a user's binding stands", launcher: "openmpi", nodes: []Node{dgx("n1", "56", "0"), dgx("n1", "0", "7")},
			cpus: []string{"56", "0"}, warnings: "too few .* near its GPUs.*",
		},
		{
			name: "a far core beats a shared one", launcher: "slurm", nodes: []Node{dgx("n1", "0,56", "0-1")},
			cpus: []string{"0", "56"}, warnings: "too few .* near its GPUs.*",
		},
		{
			name: "one core a node", launcher: "slurm", nodes: []Node{dgx("n1", "0,112", "0-3"), dgx("n2", "3", "0-3")},
			cpus:     slices.Concat(slices.Repeat([]string{"0,112"}, 4), slices.Repeat([]string{"3"}, 4)),
			degraded: ".* n1: 4 ranks share 2 CPUs; .*--cpus-per-task=8 .*\n.* n2: 4 ranks share 1 CPU; .*--cpus-per-task=4 .*",
		},
		{
			name: "a hyperthread each", launcher: "slurm", nodes: []Node{dgx("n1", "0,112", "0-1")},
			cpus: []string{"0", "112"}, warnings: ".*hyperthreads.*--cpus-per-task=4 .*",
		},
		{
			name: "a cgroup's quota", launcher: "none", nodes: []Node{limited},
			cpus: []string{"0", "1", "2", "3"}, degraded: ".*4 ranks share a cgroup quota of 1.5 CPUs.*",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			p := placed(t, test.launcher, test.nodes...)
			var cpus []string
			for _, s := range p.Ranks {
				cpus = append(cpus, ranges.Spell(s.CPUs))
			}
			if !slices.Equal(cpus, test.cpus) {
				t.Errorf("the ranks have CPUs %q, want %q", cpus, test.cpus)
			}
			wantNotes(t, "degraded", p.Degraded, test.degraded)
			wantNotes(t, "warnings", p.Warnings, test.warnings)
		})
	}
}

func TestNotesOnEveryNodeLeaveRoomForOthers(t *testing.T) {
	var nodes []Node
	for node := range 3 * mostNodeNotes {
		nodes = append(nodes, dgx(fmt.Sprint("n", node), "0,112", "0-1"))
	}
	p := placed(t, "slurm", nodes...)
	p.warn("NIXL goes over TCP")
	wantNotes(t, "warnings", p.Warnings, fmt.Sprintf("(.*hyperthreads.*\n){%d}NIXL goes over TCP", mostNodeNotes))
}
