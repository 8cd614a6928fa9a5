package expertmap

import (
	"cmp"
	"container/heap"
	"slices"
)

// A Rank is a run of slots on a node.
type Rank struct{ FirstSlot, Slots, Node int }

// Balance copies and packs experts by their load, with the two policies that
// DeepSeek's EPLB describes. If KeepsGroups, whole groups are first packed onto
// nodes, and each node is then balanced alone. Otherwise all ranks are balanced
// together. The ranks must have a slot for every expert.
func Balance(load []float64, groups int, ranks []Rank) Layer {
	layer := make(Layer, slotsOf(ranks))
	all := Contiguous(len(load), len(load))
	if !KeepsGroups(len(load), groups, ranks) {
		layer.fill(all, load, ranks)
		return layer
	}
	groupSize := len(load) / groups
	groupLoad := make([]float64, groups)
	for expert := range load {
		groupLoad[expert/groupSize] += load[expert]
	}
	nodes := byNode(ranks)
	for node, held := range pack(groupLoad, slices.Repeat([]int{groups / len(nodes)}, len(nodes))) {
		var experts []int32
		for _, group := range held {
			experts = append(experts, all[group*groupSize:][:groupSize]...)
		}
		layer.fill(experts, load, nodes[node])
	}
	return layer
}

// KeepsGroups reports whether there are several nodes, and each can hold an equal number of whole groups.
func KeepsGroups(experts, groups int, ranks []Rank) bool {
	nodes := byNode(ranks)
	if groups == 0 || len(nodes) < 2 || experts%groups != 0 || groups%len(nodes) != 0 {
		return false
	}
	return !slices.ContainsFunc(nodes, func(node []Rank) bool { return slotsOf(node) < experts/len(nodes) })
}

func byNode(ranks []Rank) (nodes [][]Rank) {
	for _, rank := range ranks {
		for len(nodes) <= rank.Node {
			nodes = append(nodes, nil)
		}
		nodes[rank.Node] = append(nodes[rank.Node], rank)
	}
	return nodes
}

func slotsOf(ranks []Rank) (slots int) {
	for _, rank := range ranks {
		slots += rank.Slots
	}
	return slots
}

// fill gives the slots of some ranks to some experts.
func (l Layer) fill(experts []int32, load []float64, ranks []Rank) {
	copied, loadOfCopy := replicate(experts, load, slotsOf(ranks))
	room := make([]int, len(ranks))
	for i, rank := range ranks {
		room[i] = rank.Slots
	}
	for i, held := range pack(loadOfCopy, room) {
		slots := l[ranks[i].FirstSlot:][:ranks[i].Slots]
		for slot, item := range held {
			slots[slot] = copied[item]
		}
		slices.Sort(slots)
	}
}

// replicate gives each spare slot to the expert whose copies carry the most.
// It returns the expert and the load of every copy.
func replicate(experts []int32, load []float64, slots int) (copied []int32, loadOfCopy []float64) {
	copies := slices.Repeat([]int{1}, len(experts))
	share := func(i int) float64 { return load[experts[i]] / float64(copies[i]) }
	busiest := newQueue(len(experts), func(a, b int) int { return cmp.Compare(share(b), share(a)) })
	for range slots - len(experts) {
		copies[busiest.items[0]]++
		heap.Fix(busiest, 0)
	}
	for i, expert := range experts {
		for range copies[i] {
			copied = append(copied, expert)
			loadOfCopy = append(loadOfCopy, share(i))
		}
	}
	return copied, loadOfCopy
}

// pack puts each item, heaviest first, into the lightest bin that has room. It
// returns each bin's items. The bins have room for exactly all of them.
func pack(weights []float64, room []int) [][]int {
	bins := make([][]int, len(room))
	totals := make([]float64, len(room))
	// Of two bins that are level, the smaller takes the item, as fewer will be added to it.
	lightest := newQueue(len(room), func(a, b int) int {
		return cmp.Or(cmp.Compare(totals[a], totals[b]), cmp.Compare(room[a], room[b]))
	})
	heaviest := newQueue(len(weights), func(a, b int) int { return cmp.Compare(weights[b], weights[a]) })
	for heaviest.Len() > 0 {
		bin := lightest.items[0]
		if len(bins[bin]) == room[bin] {
			heap.Pop(lightest)
			continue
		}
		item := heaviest.items[0]
		heap.Pop(heaviest)
		bins[bin] = append(bins[bin], item)
		totals[bin] += weights[item]
		heap.Fix(lightest, 0)
	}
	return bins
}

// A queue is a heap of indices, whose first item is the least. Ties go to the lower index.
type queue struct {
	items   []int
	compare func(a, b int) int
}

func newQueue(size int, compare func(a, b int) int) *queue {
	q := &queue{items: make([]int, size), compare: compare}
	for i := range q.items {
		q.items[i] = i
	}
	heap.Init(q)
	return q
}

func (q *queue) Len() int      { return len(q.items) }
func (q *queue) Swap(i, j int) { q.items[i], q.items[j] = q.items[j], q.items[i] }
func (q *queue) Push(item any) { q.items = append(q.items, item.(int)) }

func (q *queue) Less(i, j int) bool {
	a, b := q.items[i], q.items[j]
	return cmp.Or(q.compare(a, b), a-b) < 0
}

func (q *queue) Pop() any {
	last := q.items[len(q.items)-1]
	q.items = q.items[:len(q.items)-1]
	return last
}
