package formats

import (
	"strings"
	"testing"

	"epbench/internal/compare"
	"epbench/internal/figures/figurestest"
	"epbench/report"
)

func TestEveryFormatGivesSuspectsAndWhatCouldHideOne(t *testing.T) {
	records := figurestest.Steps(8, 100)
	records[0].Suspects = []report.Suspect{{Host: "n1", Ranks: []int{1}, Kind: report.SuspectNode, Reason: "node n1 is slow"}}
	records[0].Inconclusive = []string{"it was noisy"}
	compared := compare.Judge(figurestest.Steps(8, 100), records, compare.Options{})
	for name, text := range map[string]string{
		"csv": written(t, ".csv", records), "xml": written(t, ".xml", records), "md": written(t, ".md", records), "html": written(t, ".html", records),
		"compared xml": written(t, ".xml", compared), "compared md": written(t, ".md", compared), "compared html": written(t, ".html", compared),
	} {
		if !strings.Contains(text, "node n1 is slow; avoid with --exclude=n1") || !strings.Contains(text, "it was noisy") {
			t.Errorf("%s:\n%s", name, text)
		}
		if strings.HasSuffix(name, "html") && !strings.Contains(text, `<header id="verdict" class="amber">`) {
			t.Errorf("%s is not amber", name)
		}
	}
	if text := written(t, ".prom", records); !strings.Contains(text, "\nepbench_inconclusive_ratio{") {
		t.Error(text)
	}
}

func TestAPageWithStallsIsNotGreen(t *testing.T) {
	records := figurestest.Steps(8, 100)
	if !strings.Contains(written(t, ".html", records), `<header id="verdict" class="green">`) {
		t.Error("a healthy page is not green")
	}
	records[0].Unstable = &report.Unstable{Steps: 2, Share: 0.4, Rank: new(1)}
	text := written(t, ".html", records)
	if !strings.Contains(text, `class="amber"`) || !strings.Contains(text, "<b>unstable:</b> e2e: 2 of 100 steps stalled") {
		t.Error(text)
	}
}
