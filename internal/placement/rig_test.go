package placement

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/host"
	"epbench/internal/job"
	"epbench/mpi"
)

// dgx is what a task sees of a node with two sockets of 56 cores, and four GPUs
// on each. CPUs from 112 up are the cores' second threads.
func dgx(name, cpus, gpus string) Node {
	s := Node{
		Machine:  host.Machine{Name: name, Kernel: name, CPUs: host.ParseCPUList(cpus), Cores: map[int]int{}, Memory: 1 << 40},
		NearCPUs: map[string][]int{},
	}
	for _, cpu := range s.CPUs {
		s.Cores[cpu] = cpu % 112
	}
	for ordinal, index := range host.ParseCPUList(gpus) {
		gpu := device.Info{Ordinal: ordinal, UUID: fmt.Sprint(name, "/", index), Memory: 80 << 30}
		s.Visible = append(s.Visible, gpu)
		s.NearCPUs[gpu.UUID] = host.ParseCPUList([]string{"0-55,112-167", "56-111,168-223"}[index/4])
	}
	return s
}

// placed is the default case, with a task for each Node. The tasks of one node must be adjacent.
func placed(t *testing.T, launcher string, nodes ...Node) *Placement {
	t.Helper()
	c := &Cluster{Task: &job.Task{Count: len(nodes), Launch: mpi.Launch{Name: launcher}}, Tasks: nodes}
	for i, s := range nodes {
		if i == 0 || s.Name != nodes[i-1].Name {
			c.Nodes++
		}
		c.NodeOf = append(c.NodeOf, c.Nodes-1)
	}
	p := c.Unplaced(Request{Case: config.Case{Tokens: 512, Hidden: 4096, TopK: 2, ExpertsPerRank: 8, Iters: 100}})
	if err := errors.Join(p.chooseEngine(), p.placeRanks(config.Auto, 0)); err != nil {
		t.Fatal(err)
	}
	return p
}

// wantNotes checks all of them at once, a line each. No pattern wants none.
func wantNotes(t *testing.T, what string, notes []string, pattern string) {
	t.Helper()
	if text := strings.Join(notes, "\n"); !regexp.MustCompile(`\A` + pattern + `\z`).MatchString(text) {
		t.Errorf("%s: got %q, want %q", what, text, pattern)
	}
}
