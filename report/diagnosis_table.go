package report

import "fmt"

// diagnosisLines follow a row of the table.
func diagnosisLines(r *Record) (lines []string) {
	d := r.Diagnosis
	if d == nil || r.Status != StatusOK {
		return nil
	}
	var transfer, all float64
	for i, s := range []*Split{d.Dispatch, d.Combine} {
		if s != nil {
			transfer, all = transfer+s.Transfer, all+s.Counting+s.Kernels+s.Transfer+s.Waiting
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
	case d.Descheduled > enoughToHideOne && d.DescheduledRank != nil:
		return append(lines, fmt.Sprintf("%s; no straggler found, but rank %d waited for its CPU %.0f%% of the time", first, *d.DescheduledRank, 100*d.Descheduled))
	case transfer > all/2: // as when every link is slow
		return append(lines, fmt.Sprintf("%s; no straggler found, and transfer takes %.0f%% of a step", first, 100*transfer/all))
	}
	return append(lines, first+"; no straggler found")
}
