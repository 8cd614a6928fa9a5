package formats

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"epbench/internal/figures/figurestest"
	"epbench/report"
)

// scrape reads a file with Prometheus's own parser, and holds it to the textfile
// collector's rules. It returns a lookup by name and some labels, as "tokens=8".
func scrape(t *testing.T, content any) func(name string, labels ...string) float64 {
	t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(written(t, ".prom", content)))
	if err != nil {
		t.Fatal(err)
	}
	seen := map[string]bool{}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			series := fmt.Sprint(name, metric.GetLabel())
			if seen[series] || metric.TimestampMs != nil {
				t.Errorf("%s comes twice, or with a timestamp", series)
			}
			seen[series] = true
		}
	}
	return func(name string, labels ...string) float64 {
		for _, metric := range families[name].GetMetric() {
			lacking := slices.Clone(labels)
			for _, pair := range metric.GetLabel() {
				lacking = slices.DeleteFunc(lacking, func(label string) bool { return label == pair.GetName()+"="+pair.GetValue() })
			}
			if len(lacking) == 0 {
				return metric.GetGauge().GetValue()
			}
		}
		return math.NaN()
	}
}

func TestPrometheus(t *testing.T) {
	lastMonth := figurestest.Failed(8, "long ago")
	lastMonth.Time = lastMonth.Time.AddDate(0, -1, 0)
	records, verdicts := scrape(t, slices.Concat(everyMode(), hostile()[:1], append(everyMode(), lastMonth))), scrape(t, regression(false))
	for i, test := range []struct{ got, want float64 }{
		{records("epbench_latency_seconds", "mode=e2e", "tokens=8", "stat=p99"), 200e-6},
		{records("epbench_latency_seconds", "part=connect", "stat=p50"), 0.02},
		{records("epbench_bandwidth_bytes_per_second", "part=1->0 mlx5_0 4K", "cpu="+figurestest.Hostile), 12.5e9},
		{records("epbench_case_ok", "mode=e2e", "tokens=8"), 1},
		{records("epbench_case_ok", "tokens=16"), 0},
		{records("epbench_case_ok", "tokens=32"), 0},
		{records("epbench_case_timestamp_seconds", "tokens=8"), float64(figurestest.Start.Unix())},
		{verdicts("epbench_compare_failed"), 1},
		{math.Round(1e6 * verdicts("epbench_latency_seconds", "tokens=1", "stat=p50")), 36},
		{verdicts("epbench_compare_cases", "verdict=missing"), 1},
		{verdicts("epbench_compare_case_failed", "tokens=1"), 1},
		{verdicts("epbench_compare_case_failed", "tokens=2"), 0},
		{math.Round(100 * verdicts("epbench_compare_ratio", "tokens=1")), 150},
	} {
		if test.got != test.want {
			t.Errorf("check %d: got %v, want %v", i, test.got, test.want)
		}
	}
}

func TestPrometheusSumsUpTheHealthOfRepeats(t *testing.T) {
	often, once := figurestest.Steps(1, 10, 10, 10, 10), figurestest.Steps(2, 10, 10, 10, 10)
	for i, r := range slices.Concat(often[:3], once[:1]) {
		r.Suspects = []report.Suspect{{Host: "n1", Device: "mlx5_0"}, {Host: "n1", Device: "mlx5_1"}}
		r.Unstable = &report.Unstable{Steps: 1, Share: 0.25 * float64(1+i), Rank: new(1)}
		r.Limit = &report.Limit{Share: 0.25 * float64(1+i), By: report.LimitNIC}
	}
	value := scrape(t, slices.Concat(often, once, figurestest.Steps(3, 10)))
	for i, test := range []struct{ got, want float64 }{
		{value("epbench_suspect_ratio", "tokens=1", "host=n1"), 0.75},
		{value("epbench_suspect_ratio", "tokens=2", "host=n1"), 0.25},
		{value("epbench_stalled_time_ratio", "tokens=1"), 0.375},
		{value("epbench_stalled_time_ratio", "tokens=2"), 0},
		{value("epbench_stall_rank", "tokens=1"), 1},
		{value("epbench_stall_rank", "tokens=3"), -1},
		{value("epbench_link_limit_ratio", "tokens=1", "by=nic"), 0.5},
	} {
		if test.got != test.want {
			t.Errorf("check %d: got %v, want %v", i, test.got, test.want)
		}
	}
}
