package trace

import (
	"fmt"
	"strings"
	"testing"
)

const sglangCSV = "layer_id,expert_id,count\n1,0,900\n1,2,400\n2,1,500\n2,2,8\n"

var csvForms = []string{
	sglangCSV,
	"\ufeff" + strings.ReplaceAll(sglangCSV, "\n", "\r\n"),
	strings.ReplaceAll(sglangCSV, "\n", "\r"),
	"Load, by expert\n\n" + strings.ReplaceAll(sglangCSV, ",", "; ") + ";;\n",
	"Count\tExpert ID\tnote\tLayer\n8\t2\tx\t2\n400.0\t2\t\t1\n9e2\t0\t\t1\n500\t1\t\t2",
	// The files of two ranks, joined.
	"layer_id,expert_id,count\n1,0,899\n1,2,400\nlayer_id,expert_id,count\n2,1,500\n2,2,8\n1,0,1\n",
	"layer,expert_0,expert_1,expert_2\n1,900,0,400\n2,0,500,8\n",
}

func TestCSVReadsAsLogicalCountDoes(t *testing.T) {
	for _, expected := range []Expected{{Experts: 3}, {Experts: 16, ExpertsAssumed: true}} {
		want, _ := parse(`{"logical_count": [[0, 0, 0], [900, 0, 400], [0, 500, 8]]}`, expected)
		for _, text := range csvForms {
			if got, err := parse(text, expected); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
			}
		}
	}
}

func TestAWideCSVHasAColumnForEachExpert(t *testing.T) {
	for _, test := range []struct {
		header   string
		expected Expected
		want     string
	}{
		{"0,1,2", Expected{Experts: 6}, "has columns for 3 experts, but there are 6"},
		{"0,1,2", Expected{Experts: 2, ZeroExperts: 2}, "has columns for 3 experts, but there are 2"},
		{"0,1,3", Expected{Experts: 4}, "has no column for expert 2"},
		{"e1,e2,e3", Expected{Experts: 16, ExpertsAssumed: true}, "has no column for expert 0"},
		{"2,0,1", Expected{Experts: 3, ZeroExperts: 1}, "<nil>"},
		{"0,1,2", Expected{Experts: 2, ZeroExperts: 1}, "<nil>"},
	} {
		if _, err := parse("layer,"+test.header+"\n0,5,6,7\n", test.expected); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s with %+v: got %v, want %q", test.header, test.expected, err, test.want)
		}
	}
}

func TestALongCSVThatStopsShortGetsAWarning(t *testing.T) {
	for expected, want := range map[Expected]string{
		{Experts: 4}:                 "highest expert id is 2, but there are 4 experts",
		{Experts: 3, ZeroExperts: 2}: "[]",
	} {
		got, err := parse(sglangCSV, expected)
		if err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(fmt.Sprint(got.Warnings), want) {
			t.Errorf("%+v: got %q, want %q", expected, got.Warnings, want)
		}
	}
}

func TestBadCSV(t *testing.T) {
	for row, want := range map[string]string{
		"1,3,5":       "line 6: expert id 3 is out of range: there are 3 experts",
		"1,1,-5":      `line 6: its count is "-5"`,
		"1,1,NaN":     `its count is "NaN"`,
		"1,1,1.200":   "no separator of thousands",
		"1,1,1,200":   "has 4 cells, but the header has 3",
		"1,1":         "has no count",
		"1.5,1,1":     "its layer_id is 1.5",
		"total,,1808": `its layer_id is "total"`,
		"5000,1,1":    "past the limit of 4096 layers",
	} {
		if _, err := parse(sglangCSV+row, Expected{Experts: 3}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", row, err, want)
		}
	}
	_, err := parse(sglangCSV+"4000,9999999,1", Expected{ExpertsAssumed: true})
	if !strings.Contains(fmt.Sprint(err), "more than the limit") {
		t.Errorf("a huge table gave %v", err)
	}
}
