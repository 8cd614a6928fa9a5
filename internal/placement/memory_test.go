package placement

import (
	"fmt"
	"testing"
)

func TestMemory(t *testing.T) {
	const cgroup = "left under its cgroup's limit"
	for _, test := range []struct {
		name   string
		change func(*Node)
		want   string
	}{
		{"plenty", func(*Node) {}, "<nil>"},
		{"a small GPU", func(s *Node) { s.Visible[3].Memory = 1 << 20 }, ".* on GPU 3 of n2, .*"},
		{"buffers are not on the host", func(s *Node) { s.Memory = 640 << 20 }, "<nil>"},
		{"unless its memory is the GPUs'", func(s *Node) {
			s.Memory, s.MemoryLimit = 640<<20, "available"
			for i := range s.Visible {
				s.Visible[i].Integrated = true
			}
		}, ".* on n2, .*number of ranks"},
		{"contexts are", func(s *Node) { s.Memory, s.MemoryLimit = 256<<20, cgroup }, ".* on n2, .*--mem"},
	} {
		t.Run(test.name, func(t *testing.T) {
			second := dgx("n2", "0-223", "0-7")
			test.change(&second)
			err := placed(t, "slurm", dgx("n1", "0-223", "0-7"), second).checkMemory()
			wantNotes(t, "the error", []string{fmt.Sprint(err)}, test.want)
		})
	}
}
