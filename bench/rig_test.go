package bench

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"epbench/internal/config"
	"epbench/internal/device/cuda"
	"epbench/internal/host"
	"epbench/internal/job"
	"epbench/mpi"
)

// dgx is what a task sees of a node with two sockets of 56 cores, and four GPUs
// on each. CPUs from 112 up are the cores' second threads.
func dgx(name, cpus, gpus string) site {
	s := site{
		Machine:  host.Machine{Name: name, Kernel: name, CPUs: host.ParseCPUList(cpus), Cores: map[int]int{}, Memory: 1 << 40},
		NearCPUs: map[string][]int{},
	}
	for _, cpu := range s.CPUs {
		s.Cores[cpu] = cpu % 112
	}
	for ordinal, index := range host.ParseCPUList(gpus) {
		gpu := cuda.GPU{Ordinal: ordinal, UUID: fmt.Sprint(name, "/", index), Memory: 80 << 30}
		s.Visible = append(s.Visible, gpu)
		s.NearCPUs[gpu.UUID] = host.ParseCPUList([]string{"0-55,112-167", "56-111,168-223"}[index/4])
	}
	return s
}

// seated is the default case, with a task at each site. A node's must be adjacent.
func seated(t *testing.T, launcher string, sites ...site) *plan {
	t.Helper()
	c := &cluster{task: &job.Task{Count: len(sites), Launch: mpi.Launch{Name: launcher}}, sites: sites}
	for i, s := range sites {
		if i == 0 || s.Name != sites[i-1].Name {
			c.nodes++
		}
		c.nodeOf = append(c.nodeOf, c.nodes-1)
	}
	p := &plan{cluster: c}
	p.Case = config.Case{Device: config.Auto, Tokens: 512, Hidden: 4096, TopK: 2, ExpertsPerRank: 8, Iters: 100}
	if err := p.seatRanks(); err != nil {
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
