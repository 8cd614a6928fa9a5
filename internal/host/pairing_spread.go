package host

import (
	"cmp"
	"slices"
)

// A nicGroup is some ranks that have the same NICs to choose from.
type nicGroup struct {
	ranks   []int
	nearest []int
	taken   []int // a NIC appears once for each rank that will use it
}

// spreadNICs returns each rank's NICs.
func spreadNICs(groups []*nicGroup) map[int][]int {
	users := map[int]int{}
	take := func(g *nicGroup, nic int) {
		g.taken = append(g.taken, nic)
		users[nic]++
	}

	// In a tree, two groups' choices are either nested or disjoint. So the result is even if the groups
	// with the fewest choices go first.
	slices.SortStableFunc(groups, func(a, b *nicGroup) int { return cmp.Compare(len(a.nearest), len(b.nearest)) })
	for _, g := range groups {
		for range g.ranks {
			take(g, slices.MinFunc(g.nearest, func(a, b int) int { return cmp.Compare(users[a], users[b]) }))
		}
	}

	for _, g := range groups {
		for _, nic := range g.nearest {
			if users[nic] == 0 {
				take(neediestGroup(groups, nic), nic)
			}
		}
	}

	// Neighbours get neighbouring NICs: where a virtual machine hides the
	// tree, the order of addresses is the only hint left.
	shares := map[int][]int{}
	for _, g := range groups {
		slices.Sort(g.taken)
		for i, rank := range g.ranks {
			shares[rank] = g.taken[i*len(g.taken)/len(g.ranks) : (i+1)*len(g.taken)/len(g.ranks)]
		}
	}
	return shares
}

// neediestGroup returns, of the groups near a NIC, the one that has the rank with the fewest NICs.
func neediestGroup(groups []*nicGroup, nic int) *nicGroup {
	near := slices.DeleteFunc(slices.Clone(groups), func(g *nicGroup) bool { return !slices.Contains(g.nearest, nic) })
	return slices.MinFunc(near, func(a, b *nicGroup) int {
		return cmp.Compare(len(a.taken)/len(a.ranks), len(b.taken)/len(b.ranks))
	})
}
