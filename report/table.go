package report

import (
	"io"
	"slices"
	"strings"
)

// firstRowLine is the line by which a table's first row should have come.
const firstRowLine = 12

// A Table writes records for people: one header, and then a row for each record as it comes.
// Every line that is not a row starts with "#". Whatever a record adds to the header, or
// changes in it, is written below that record's row.
type Table struct {
	// Varying are the settings that differ between the records. Each has a column, and the header leaves it out.
	Varying []Column
	// Verbose gives each rank a line of its own.
	Verbose bool

	w io.Writer
	// headerLines and rows count what has been written.
	headerLines, rows int
	titles            string
	resultWidth       int

	// run is the latest record's, and runs counts its changes.
	run  string
	runs int
	// lastRun says in which of those runs each line about the set-up last held.
	lastRun map[string]int
	// placements are the ranks as last described, by their number.
	placements map[int]string
	// notes are the warnings that this run has had.
	notes map[string]bool
	// doubts say why the latest record was inconclusive.
	doubts string
}

// NewTable returns a table that writes to w.
func NewTable(w io.Writer) *Table {
	return &Table{w: w, lastRun: map[string]int{}, placements: map[int]string{}, notes: map[string]bool{}}
}

// Begin writes the header and the first warnings before anything is measured, from a record that has no
// figures yet. It does nothing once there is a header. It returns the warnings that must wait for the row.
func (t *Table) Begin(planned *Record) (deferred string, err error) {
	if t.headerLines > 0 {
		return "", nil
	}
	lines := t.header(planned)
	// The titles take two lines, and the row and a sentence on suspects one each.
	room := firstRowLine - len(lines) - 4
	notes := noteLines(planned)
	early := notes[:min(len(notes), room)]
	lines = append(lines, t.newNotes(early)...)
	t.headerLines = len(lines)
	_, err = io.WriteString(t.w, comment(lines...))
	return comment(notes[len(early):]...), err
}

// Write adds a record's row, and whatever must be said with it.
func (t *Table) Write(r *Record) error {
	var above, setUp []string
	if t.headerLines == 0 {
		above = t.header(r)
		t.headerLines = len(above)
	}
	t.enterRun(r.Run)
	// A case that failed may not know its set-up.
	if r.Status != StatusFailed || t.rows == 0 {
		setUp = slices.Concat(t.newFacts(t.summaryLines(r)), t.newFacts(t.detailLines(r)), t.newPlacement(r))
	}
	// Only the first line on suspects goes above the row, so that many cannot push it out of sight.
	suspects := t.suspectLines(r)
	headline := suspects[:min(len(suspects), 1)]
	if t.rows == 0 {
		t.resultWidth = t.widestResult(r)
		if t.belongsInHeader(len(setUp) + len(headline)) {
			above, setUp = append(above, setUp...), nil
		}
	}

	var out strings.Builder
	titles, row := t.layOut(r)
	if t.rows > 0 && (titles != t.titles || len(headline) > 0) {
		out.WriteString("#\n")
	}
	out.WriteString(comment(append(above, headline...)...))
	if titles != t.titles {
		t.titles = titles
		out.WriteString(titles)
	}
	out.WriteString(row)
	out.WriteString(comment(slices.Concat(suspects[len(headline):], resultLines(r), t.newNotes(noteLines(r)), setUp)...))
	t.rows++
	_, err := io.WriteString(t.w, out.String())
	return err
}

// resultLines explain a row's figures.
func resultLines(r *Record) []string {
	return slices.Concat(hookLines(r), loadLines(r), kernelLines(r), portLines(r), phaseLines(r), diagnosisLines(r),
		limitLines(r), stallLines(r), pairsLines(r), ringLines(r))
}

// belongsInHeader says whether this many lines about the first record's set-up go above its row. They must hold
// for every row. Where there is one case they must also leave its row in sight, or else they end the table.
func (t *Table) belongsInHeader(lines int) bool {
	const titlesAndRow = 3
	return !t.setUpVaries() && (t.Verbose || len(t.Varying) > 0 || t.headerLines+lines+titlesAndRow <= firstRowLine)
}

// widestResult leaves room for the results of later rows, which are not known yet.
func (t *Table) widestResult(first *Record) int {
	widest := *first
	if len(t.Varying) > 0 {
		widest.Status, widest.Degraded = StatusOK, []string{"any reason"}
	}
	return max(len("result"), len(verdict(&widest)), len(verdict(first)))
}

func (t *Table) varies(names ...string) bool {
	return slices.ContainsFunc(t.Varying, func(c Column) bool { return slices.Contains(names, c.Name) })
}

// setUpVaries says whether the cases may differ in their ranks, paths or libraries, and not only in their work.
func (t *Table) setUpVaries() bool {
	work := []string{
		"mode", "tokens", "tokens_by_rank", "hidden", "topk", "experts", "dtype", "protocol", "model", "routing", "drop",
		"expert_map", "redundant_experts", "mask", "warmup", "iters", "sync", "verify", "cache", "seed", "inject", "repeat",
	}
	return slices.ContainsFunc(t.Varying, func(c Column) bool { return !slices.Contains(work, c.Name) })
}

// enterRun lets each run of stored records have its own warnings.
func (t *Table) enterRun(run string) {
	if t.rows > 0 && run != t.run {
		t.runs++
		clear(t.notes)
	}
	t.run = run
}

// newFacts gives the lines that have held neither in this run nor in the one before.
func (t *Table) newFacts(lines []string) (fresh []string) {
	for _, line := range lines {
		if run, known := t.lastRun[line]; !known || run < t.runs-1 {
			fresh = append(fresh, line)
		}
		t.lastRun[line] = t.runs
	}
	return fresh
}

// newPlacement describes the ranks if they have changed. GPU clocks always do, so they do not count.
func (t *Table) newPlacement(r *Record) []string {
	placement := strings.Join(rankLines(r.Ranks, t.Verbose, false), "\n")
	if t.placements[len(r.Ranks)] == placement {
		return nil
	}
	t.placements[len(r.Ranks)] = placement
	return rankLines(r.Ranks, t.Verbose, true)
}
