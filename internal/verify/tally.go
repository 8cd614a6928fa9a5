package verify

import "fmt"

// Tally is what a rank's checks have found so far.
type Tally struct {
	Checked, Wrong int64  // elements
	First          string // describes the first wrong one
	// CleanChecks counts the checks before the first wrong element. Wrong data spreads,
	// so the rank with the fewest is nearest the cause.
	CleanChecks int
}

// NoteWrong counts wrong elements, and describes them if they are the first.
func (t *Tally) NoteWrong(elements int, format string, args ...any) {
	t.Wrong += int64(elements)
	if t.First == "" {
		t.First = fmt.Sprintf(format, args...)
	}
}

func (t *Tally) endCheck() {
	if t.Wrong == 0 {
		t.CleanChecks++
	}
}
