package formats

import (
	"strings"
	"testing"

	"epbench/internal/figures/figurestest"
	"epbench/report"
)

func TestEveryReportHasTheForwardPass(t *testing.T) {
	records := figurestest.Steps(8, 100, 100, 100, 100, 100, 100)
	for i, micros := range []float64{5900, 5800, 5000, 9999, 2400} {
		records[i].ForwardMicros = micros
		records[i].MoELayers = 58
	}
	records[3].Status = report.StatusWrong
	records[4].MoELayers = 24

	for extension, unit := range map[string]string{".md": "us", ".html": "µs"} {
		text := written(t, extension, records)
		for _, want := range []string{"5800 " + unit + " in 58 MoE layers", "2400 " + unit + " in 24 MoE layers"} {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks %q", extension, want)
			}
		}
		if strings.Contains(written(t, extension, everyMode()), "MoE") {
			t.Errorf("%s has a forward pass with no model", extension)
		}
	}
	if got := scrape(t, records)("epbench_forward_seconds", "tokens=8", "moe_layers=58"); got != 5800e-6 {
		t.Errorf("the gauge is %v", got)
	}
}
