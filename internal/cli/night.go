package cli

import (
	"fmt"
	"slices"

	"epbench/internal/figures"
	"epbench/report"
)

// chooseNight separates the named run, or else the last night, from the records before it.
func chooseNight(records []*report.Record, run setting) (judged, earlier []*report.Record, err error) {
	if run.value == "" {
		nights := figures.Nights(records)
		return nights[len(nights)-1], slices.Concat(nights[:len(nights)-1]...), nil
	}
	judged = slices.DeleteFunc(slices.Clone(records), func(r *report.Record) bool { return r.Run != run.value })
	if len(judged) == 0 {
		return nil, nil, fmt.Errorf("%v: no record has that run id", run)
	}
	began, _ := figures.Span(judged)
	return judged, slices.DeleteFunc(slices.Clone(records), func(r *report.Record) bool { return !r.Time.Before(began) }), nil
}
