package backends

import (
	"fmt"
	"strings"
	"testing"
)

// useTable keeps these tests apart from what the real table holds.
func useTable(t *testing.T, table ...Transport) {
	before := Transports
	t.Cleanup(func() { Transports = before })
	Transports = table
}

func TestChoose(t *testing.T) {
	useTable(t, Transport{Name: "shm", Local: true}, Transport{Name: "mpi", InTask: true}, Transport{Name: "net"})
	oneEach, twoEach := Topology{Ranks: 4, Tasks: 4, Nodes: 2, HoldsMPI: true}, Topology{Ranks: 4, Tasks: 2, Nodes: 2, HoldsMPI: true}
	for _, c := range []struct {
		name string
		top  Topology
		want Paths
		says string // in the error if no paths are wanted, or else in a note
	}{
		{"auto", Topology{Ranks: 1, Tasks: 1, Nodes: 1}, Paths{}, ""},
		{"mpi", Topology{Ranks: 1, Tasks: 1, Nodes: 1}, Paths{}, ""},
		{"auto", Topology{Ranks: 2, Tasks: 1, Nodes: 1}, Paths{Inside: "shm"}, ""},
		{"auto", Topology{Ranks: 2, Tasks: 2, Nodes: 2, HoldsMPI: true}, Paths{Between: "mpi"}, ""},
		{"auto", oneEach, Paths{"shm", "mpi"}, ""},
		{"auto", twoEach, Paths{"shm", "net"}, "mpi needs one rank a task"},
		{"mpi", oneEach, Paths{"mpi", "mpi"}, ""},
		{"mpi", twoEach, Paths{}, "--transport=mpi needs one rank a task"},
		{"mpi", Topology{Ranks: 2, Tasks: 1, Nodes: 1}, Paths{}, "started by mpirun"},
		{"shm", oneEach, Paths{}, "--transport=shm cannot leave a node"},
	} {
		paths, notes, err := Choose(c.name, c.top)
		said := strings.Join(notes, "\n")
		if err != nil {
			paths, said = Paths{}, err.Error()
		}
		if paths != c.want || !strings.Contains(said, c.says) || (said == "") != (c.says == "") {
			t.Errorf("%s on %+v: got %+v and %q, want %+v and %q", c.name, c.top, paths, said, c.want, c.says)
		}
	}

	useTable(t, Transports[:2]...)
	if _, _, err := Choose("auto", twoEach); !strings.Contains(fmt.Sprint(err), "no transport can join the 2 nodes: mpi needs") {
		t.Errorf("got %v", err)
	}
}

func TestRoutesGiveEachPeerOneTransport(t *testing.T) {
	for _, c := range []struct {
		paths Paths
		rank  int
		want  string
	}{
		{Paths{"shm", "mpi"}, 2, "shm[0] mpi[1 3] "},
		{Paths{"shm", "mpi"}, 1, "shm[] mpi[0 2 3] "},
		{Paths{"mpi", "mpi"}, 2, "mpi[0 1 3] "},
	} {
		var got strings.Builder
		for _, route := range c.paths.Routes(c.rank, []int{0, 1, 0, 2}, Settings{}) {
			fmt.Fprintf(&got, "%s%v ", route.Name, route.Peers)
		}
		if got.String() != c.want {
			t.Errorf("%+v, rank %d: got %q, want %q", c.paths, c.rank, &got, c.want)
		}
	}
}
