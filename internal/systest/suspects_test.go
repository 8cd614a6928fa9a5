package systest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// Noise can hide a suspect, so a slow message takes 100 ms or more, and nothing else runs meanwhile, not even
// another of these cases. `make bench` tries every combination of a fault, a number of nodes and a mode.
func TestSlowNodesAndLinksAreSuspects(t *testing.T) {
	for _, c := range []struct {
		nodes                          int
		from, to, flags, want, exclude string
	}{
		{4, "2", "all", "--mode=dispatch --tokens=80 --iters=1 --verify=off", "node n2", "n2"},
		{4, "0,3", "all", "--mode=pairs --sizes=192K --iters=3", "node n0, node n3", "n0,n3"},
		{8, "5", "all", "--mode=pairs --sizes=128K --iters=3", "node n5", "n5"},
		{8, "6", "1", "--mode=pairs --sizes=256K --iters=3", "link n1, link n6", "n1,n6"},
	} {
		t.Run(fmt.Sprint(c.want, " of ", c.nodes), func(t *testing.T) {
			j := withSlowPaths(t, c.nodes, c.from, c.to).run(t, "--warmup=0 --fail-on=suspect", c.flags).wantExit(3)
			var names []string
			for _, suspect := range only(t, j.records()).Suspects {
				names = append(names, suspect.Kind+" "+suspect.Host)
			}
			slices.Sort(names)
			equal(t, "the suspects", strings.Join(names, ", "), c.want)
			matches(t, j.stderr(), "(?m)--fail-on=suspect: .*; avoid with --exclude="+c.exclude+"$")
		})
	}
}
