package placement

import (
	"fmt"

	"epbench/internal/lists"
)

// mostNodeNotes keeps a large job from saying the same of every node.
const mostNodeNotes = 8

func (p *Placement) warn(text string)      { p.Warnings = lists.AppendNew(p.Warnings, text) }
func (p *Placement) degrade(reason string) { p.Degraded = lists.AppendNew(p.Degraded, reason) }

// nodeNote formats a note that could apply to every node, and returns "" after mostNodeNotes of them. Each format is
// counted separately, so that one kind of note cannot hide another.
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
