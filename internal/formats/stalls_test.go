package formats

import (
	"strings"
	"testing"

	"epbench/internal/figures/figurestest"
	"epbench/report"
)

func TestStallsAndTheLimitAreInCSVAndMarkdown(t *testing.T) {
	records := figurestest.Steps(8, 100, 100)
	records[0].Unstable = &report.Unstable{Steps: 2, Share: 0.4, Rank: new(0)}
	records[1].Limit = &report.Limit{StepMicros: 63, Share: 0.63, By: report.LimitNIC, Rank: new(1), GBPerSecond: 50}
	rows := columns(t, written(t, ".csv", records), "unstable_steps", "unstable_share", "unstable_rank", "limit_us", "limit_share", "limit_by")
	if got := strings.Join(rows, "; "); got != "2 0.4 0; 63 0.63 nic" {
		t.Errorf("the cells are %s", got)
	}
	page := written(t, ".md", records)
	for _, want := range []string{records[0].StallSentence(), "needs 63.0 us, 63% of the median step"} {
		if !strings.Contains(page, want) {
			t.Errorf("no %q in\n%s", want, page)
		}
	}
}
