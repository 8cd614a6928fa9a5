package verbs

import "fmt"

// crossesRails assumes that devices with the same name are on the same rail, as in clusters of identical
// nodes.
func (w *writer) crossesRails(l *link) bool { return !w.Ring && l.Device != l.far.Device }

// onlyRailsWork says whether a link's failure looks like that of a rail-only fabric: it
// crosses rails, and between nodes some link along a rail works while none across them does.
func (w *writer) onlyRailsWork(failed *link, works func(*link) bool) bool {
	along := false
	for peer, links := range w.links {
		if w.OnNode != nil && w.OnNode(peer) {
			continue
		}
		for i := range links {
			if !works(&links[i]) {
				continue
			}
			if w.crossesRails(&links[i]) {
				return false
			}
			along = true
		}
	}
	return along && w.crossesRails(failed)
}

func (l *link) explainRails(err error) error {
	return fmt.Errorf("%w. The fabric seems to be rail-only: %s reaches the device of the same name on other nodes, but not %s. "+
		"verbs needs every rail to reach every other, so route between them, keep to one with --nic=%[2]s, "+
		"or use --transport=nccl, which changes rails over NVLink", err, l.Device, l.far.Device)
}
