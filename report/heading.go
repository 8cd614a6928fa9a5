package report

import "fmt"

// Heading is the part of a table's header that holds for any case of a job, with
// the record's warnings.
func Heading(r *Record) string {
	lines := []string{fmt.Sprintf("epbench %s (%s), %s", r.Version, r.Commit, r.Time.Format("2006-01-02 15:04:05 MST")), worldLine(r), deviceLine(r), pathLine(r)}
	if s := r.System; s.Staged != "" {
		lines = append(lines, fmt.Sprintf("%s is staged through pinned host memory: %s", s.Staged, s.WhyStaged))
	}
	for _, warning := range r.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	return comment(lines...)
}
