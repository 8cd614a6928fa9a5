package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// suspectTargets count wrong verdicts on links that tc slows, and false alarms on the same network without a fault.
// The runs go through every combination of a fault, a number of nodes and a mode.
func suspectTargets() []target {
	const runs = 20
	faults := []struct{ from, to, want string }{
		{"2", "all", "node n2"},
		{"0,3", "all", "node n0, node n3"},
		{"1", "2", "link n1, link n2"},
	}
	var missed, alarms []string
	for run := range runs {
		fault := faults[run%len(faults)]
		nodes := []int{4, 8}[run%2]
		flags := []string{"--mode=pairs --sizes=128K --iters=3", fmt.Sprint("--mode=dispatch --iters=1 --verify=off --tokens=", 20*nodes)}[run/2%2]
		if got := suspectsOnRig(nodes, fault.from, fault.to, flags); got != fault.want {
			missed = append(missed, fmt.Sprintf("%d nodes, %s: %q for %q", nodes, flags, got, fault.want))
		}
		if got := suspectsOnRig(nodes, "none", "all", flags); got != "" {
			alarms = append(alarms, fmt.Sprintf("%d nodes, %s: %q", nodes, flags, got))
		}
	}
	return []target{
		{"runs of 20 that misname slow nodes or a slow link", strings.Join(missed, "; "), float64(len(missed)), 1},
		{"healthy runs of 20 that name a suspect", strings.Join(alarms, "; "), float64(len(alarms)), 1},
	}
}

// suspectsOnRig takes a run with a rank on each node, and gives the kind and host of each suspect.
func suspectsOnRig(nodes int, from, to, flags string) string {
	argv := []string{
		"scripts/slow-link-rig.sh", strconv.Itoa(nodes), from, to, "20mbit",
		"./epbench", "--format=json", "--device=cpu", "--transport=nixl", "--warmup=0",
	}
	r := decodeRecord(outputOf(append(argv, strings.Fields(flags)...)...))
	var names []string
	for _, suspect := range r.Suspects {
		names = append(names, suspect.Kind+" "+suspect.Host)
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}
