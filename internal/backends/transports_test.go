package backends

import (
	"fmt"
	"strings"
	"testing"
)

func TestRoutesGiveEachPeerOneTransport(t *testing.T) {
	for _, c := range []struct {
		paths Paths
		rank  int
		want  string
	}{
		{Paths{Inside: "shm", Between: "mpi"}, 2, "shm[0] mpi[1 3] "},
		{Paths{Inside: "shm", Between: "mpi"}, 1, "shm[] mpi[0 2 3] "},
		{Paths{Inside: "mpi", Between: "mpi"}, 2, "mpi[0 1 3] "},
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
