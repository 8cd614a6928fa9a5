package cli

import (
	"slices"

	"github.com/urfave/cli/v2"

	"epbench/internal/figures"
	"epbench/internal/lists"
	"epbench/internal/suspects"
	"epbench/report"
)

func readFailOn(c *cli.Context) (conditions []string, err error) {
	for _, s := range lookUpEach(c, "fail-on") {
		more, err := parse(s, failConditions)
		if err != nil {
			return nil, err
		}
		conditions = append(conditions, more...)
	}
	return conditions, nil
}

// judgeStored returns the records with their suspects, and with the conditions that they meet among their missed
// limits. The failures are those of each case's latest night, which is what the reports show.
func judgeStored(stored []*report.Record, failOn []string) (records []*report.Record, failures []string) {
	const mostFailures = 8
	for _, r := range stored {
		r = suspects.Judged(r)
		if met := figures.FailsOn(r, failOn); met != nil {
			failing := *r
			failing.Missed = slices.Clone(r.Missed)
			for _, text := range met {
				failing.Missed = lists.AppendNew(failing.Missed, text)
			}
			r = &failing
		}
		records = append(records, r)
	}
	if failOn == nil {
		return records, nil
	}
	for _, c := range figures.Present(records) {
		for _, r := range c.Records {
			failures = append(failures, figures.FailsOn(r, failOn)...)
		}
	}
	return records, lists.Shorten(slices.Compact(failures), mostFailures, "--fail-on: and %d more")
}
