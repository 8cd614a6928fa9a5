package placement

import (
	"fmt"

	"epbench/internal/lists"
)

// mostNodeNotes keeps a large job from saying the same of every node.
const mostNodeNotes = 8

func (p *Placement) warn(text string)      { p.Warnings = lists.AppendNew(p.Warnings, text) }
func (p *Placement) degrade(reason string) { p.Degraded = lists.AppendNew(p.Degraded, reason) }

// nodeNote words a note that every node might earn, and is empty once enough
// nodes have. Each kind is counted apart, so that none crowds out another.
func (p *Placement) nodeNote(format string, args ...any) string {
	if p.nodeNotes == nil {
		p.nodeNotes = map[string]int{}
	}
	p.nodeNotes[format]++
	if p.nodeNotes[format] > mostNodeNotes {
		return ""
	}
	return fmt.Sprintf(format, args...)
}
