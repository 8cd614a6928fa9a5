package verbs

import "fmt"

// crossesRails takes devices of one name for one rail, as clusters of like nodes have it.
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
	return fmt.Errorf("%w. The fabric seems to be rail-only: %s reaches its namesakes on other nodes, and not %s. "+
		"verbs needs every rail to reach every other, so route between them, keep to one with --nic=%[2]s, "+
		"or use --transport=nccl, which changes rails over NVLink", err, l.Device, l.far.Device)
}
