package bench

import "slices"

func (w *worker) transportTo(peer int) string {
	if w.sharesNode(peer) {
		return w.Paths.Inside
	}
	return w.Paths.Between
}

func (w *worker) sharesNode(peer int) bool { return w.NodeOf[peer] == w.NodeOf[w.group.Rank()] }

// hopsTo counts the cables on the longest path to a peer. A switched fabric counts as one.
func (w *worker) hopsTo(peer int) int {
	if w.sharesNode(peer) {
		return 0
	}
	hops := 1
	if w.RingPaths != nil {
		for _, path := range w.RingPaths[w.NodeOf[w.group.Rank()]][w.NodeOf[peer]] {
			hops = max(hops, path.Hops)
		}
	}
	return hops
}

func (w *worker) exchangesWith(peer int) bool {
	return peer != w.group.Rank() && !w.sitsOut() && !slices.Contains(w.Mask, peer)
}
