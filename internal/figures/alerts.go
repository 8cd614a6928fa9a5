package figures

import (
	"strings"

	"epbench/internal/lists"
	"epbench/report"
)

// inconclusive says what could hide a suspect in any of the records, and is empty if nothing could.
func inconclusive(records []*report.Record) string {
	const mostReasons = 4
	var reasons []string
	for _, r := range records {
		for _, reason := range r.Inconclusive {
			if len(reasons) <= mostReasons {
				reasons = lists.AppendNew(reasons, reason)
			}
		}
	}
	if len(reasons) > mostReasons {
		reasons[mostReasons] = "and more, which the records list"
	}
	return strings.Join(reasons, "; ")
}

// Alerts are what a report says first of the hardware, each under a word. With none, it was judged and is healthy.
func Alerts(records []*report.Record) (alerts []Setting) {
	if sentence := report.SuspectSentence(records...); sentence != "" {
		alerts = append(alerts, Setting{"suspect", sentence})
	}
	if reasons := inconclusive(records); reasons != "" {
		alerts = append(alerts, Setting{"inconclusive", reasons})
	}
	return alerts
}
