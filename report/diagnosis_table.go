package report

import "fmt"

// diagnosisLines follow a row of the table.
func diagnosisLines(r *Record) (lines []string) {
	d := r.Diagnosis
	if d == nil || r.Status != StatusOK {
		return nil
	}
	for i, s := range []*Split{d.Dispatch, d.Combine} {
		if s != nil {
			lines = append(lines, fmt.Sprintf("  %-8s us: counting %.1f, kernels %.1f, transfer %.1f, waiting %.1f; bare transfer %.1f",
				[]string{"dispatch", "combine"}[i], s.Counting, s.Kernels, s.Transfer, s.Waiting, s.Bare))
		}
	}
	first := fmt.Sprintf("  first step %.1f us", r.FirstStepMicros)
	const enoughToHideOne = 0.2
	switch {
	case d.Blame != nil:
		return append(lines, first, "straggler: "+d.Blame.Sentence)
	case r.World.Ranks == 1:
		return append(lines, first)
	case d.Descheduled > enoughToHideOne:
		return append(lines, fmt.Sprintf("%s; no straggler shows, but a rank waited for its core %.0f%% of the time", first, 100*d.Descheduled))
	}
	return append(lines, first+"; no rank or link stands out")
}
