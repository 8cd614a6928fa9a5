package bench

import (
	"fmt"
	"slices"
)

// mostNotes keeps a large job from saying the same of every node.
const mostNotes = 8

func appendNote(notes []string, note string) []string {
	if note == "" || slices.Contains(notes, note) {
		return notes
	}
	return append(notes, note)
}

func (p *plan) warn(text string)      { p.warnings = appendNote(p.warnings, text) }
func (p *plan) degrade(reason string) { p.degraded = appendNote(p.degraded, reason) }

// nodeNote words a note that every node might earn, and is empty once enough
// nodes have. Each kind is counted apart, so that none crowds out another.
func (p *plan) nodeNote(format string, args ...any) string {
	if p.nodeNotes == nil {
		p.nodeNotes = map[string]int{}
	}
	if p.nodeNotes[format]++; p.nodeNotes[format] > mostNotes {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

func (w *worker) warn(format string, args ...any) {
	w.summary.Warnings = append(w.summary.Warnings, fmt.Sprintf(format, args...))
}
