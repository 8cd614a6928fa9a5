package compare

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"epbench/internal/figures"
	"epbench/internal/figures/figurestest"
	"epbench/report"
)

func against(change func(*report.Record)) *Result {
	before, after := figurestest.Step(8, 100), figurestest.Step(8, 100)
	before.Ranks[0].GPUInfo, after.Ranks[0].GPUInfo = &report.GPU{Model: "H100", Driver: "550"}, &report.GPU{Model: "H100", Driver: "550"}
	change(after)
	return Judge(records{before}, records{after}, usual)
}

// A field that joins the configuration later is held to this too.
func TestEveryFieldOfTheConfigurationMakesACase(t *testing.T) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[report.Config]()) {
		result := against(func(r *report.Record) {
			switch value := reflect.ValueOf(&r.Config).Elem().FieldByIndex(field.Index); {
			case value.CanInt():
				value.SetInt(77)
			case value.CanUint():
				value.SetUint(77)
			case value.CanFloat():
				value.SetFloat(0.77)
			case value.Kind() == reflect.Bool:
				value.SetBool(true)
			case value.Kind() == reflect.Slice:
				value.Set(reflect.MakeSlice(value.Type(), 2, 2))
			case value.Kind() == reflect.Map:
				value.Set(reflect.ValueOf(map[string]string{"A": ""}))
			default:
				value.SetString("other")
			}
		})
		want := "1 missing, 1 new"
		if slices.Contains([]string{"Seed", "Inject", "Model"}, field.Name) {
			want = "1 same"
		}
		if result.Summary() != want {
			t.Errorf("with another %s: %s", field.Name, result.Summary())
		}
	}
}

func TestOtherWorldsAndHardwareNeverMatch(t *testing.T) {
	for hint, change := range map[string]func(*report.Record){
		"transport (mpi -> nixl), nixl_backend (unset -> UCX)": func(r *report.Record) { r.Config.Transport, r.System.NIXLBackend = "nixl", "UCX" },
		"env.A (unset -> 1), env.B (unset -> 2)":               func(r *report.Record) { r.Config.Env = map[string]string{"A": "1", "B": "2"} },
		"ranks (2 -> 4)":                                       func(r *report.Record) { r.World.Ranks = 4 },
		"nodes (2 -> 1)":                                       func(r *report.Record) { r.World.Nodes = 1 },
		"mode (e2e -> combine)":                                func(r *report.Record) { r.Mode = "combine" },
		"cpu (a CPU -> another)":                               func(r *report.Record) { r.System.CPU = "another" },
		"gpu (H100 -> H200)":                                   func(r *report.Record) { r.Ranks[0].GPUInfo.Model = "H200" },
		"nixl_backend (unset -> UCX)":                          func(r *report.Record) { r.System.NIXLBackend = "UCX" },
		"degraded (unset -> true)":                             func(r *report.Record) { r.Degraded = []string{"too few cores"} },
		"emulated (unset -> true)":                             func(r *report.Record) { r.System.Emulated = true },
	} {
		result := against(change)
		if result.Summary() != "1 missing, 1 new" || !strings.HasSuffix(result.Cases[0].Reason, "differs only in "+hint) {
			t.Errorf("%s: %s: %s", hint, result.Summary(), result.Cases[0].Reason)
		}
	}
}

func TestAnExpertMapWithRedundantExpertsGetsAHint(t *testing.T) {
	for _, digest := range []string{"", "1234"} {
		result := against(func(r *report.Record) {
			r.Config.RedundantExperts, r.Config.ExpertMap, r.Config.ExpertMapDigest = 2, "balanced", digest
		})
		if reason := result.Cases[0].Reason; !strings.Contains(reason, "differs only in redundant_experts (0 -> 2), expert_map (contiguous -> ") {
			t.Error(reason)
		}
	}
}

func TestWhatDifferedIsListed(t *testing.T) {
	c := only(t, against(func(r *report.Record) {
		r.Ranks[0].GPUInfo.Driver, r.Ranks[1].Host, r.World.Launcher, r.World.SlurmJob = "560", "n9", "srun", "7"
		r.System.Libraries, r.System.Settings = map[string]report.Library{"nixl": {Version: "1.1"}}, map[string]string{"UCX_TLS": "tcp"}
	}))
	want := []Difference{{"UCX_TLS", "", "tcp"}, {"driver", "550", "560"}, {"hosts", "n0, n1", "n0, n9"}, {"launcher", "", "srun"}, {"nixl library", "", "1.1"}}
	if !slices.Equal(c.Differences, want) {
		t.Errorf("got %v", c.Differences)
	}
}

func TestATraceIsKnownByItsContents(t *testing.T) {
	before, after := steps(8, 100), steps(8, 100)
	before[0].Config.Routing, before[0].Config.TraceDigest = "trace:a.npy", "1234"
	after[0].Config.Routing, after[0].Config.TraceDigest = "trace:/moved/a.npy", "1234"
	only(t, Judge(before, after, usual))
}

func TestAFailureFindsItsBaseline(t *testing.T) {
	before, died, unplanned := steps(8, 100), figurestest.Failed(8, "died"), figurestest.Failed(8, "no such transport")
	before[0].Ranks[0].GPUInfo, before[0].Case = &report.GPU{Model: "H100"}, "--tokens=8"
	unplanned.Config.Transport, unplanned.Case = "auto", "--tokens=8"
	if c := only(t, Judge(before, records{died, unplanned}, usual)); c.Verdict != Failed || c.Old != 100 {
		t.Errorf("got %s against %v", c.Verdict, c.Old)
	}
}

func TestAFailureIsNotBlamedOnAnotherBackendOrJob(t *testing.T) {
	good, failed := figurestest.Step(8, 100), figurestest.Failed(8, "no such plugin")
	good.System.NIXLBackend, failed.System.NIXLBackend = "UCX", "LIBFABRIC"
	if result := Judge(records{good}, records{good, failed}, usual); result.Summary() != "1 failed, 1 same" {
		t.Errorf("with another backend: %s", result.Summary())
	}
	failed = figurestest.Failed(8, "no such transport")
	good.Case, failed.Case, failed.World.Nodes = "--tokens=8", "--tokens=8", 4
	if result := Judge(records{good}, records{good, failed}, usual); result.Summary() != "1 failed, 1 same" {
		t.Errorf("on more nodes: %s", result.Summary())
	}
}

func TestTwoNightsOnTheNewSideGetANote(t *testing.T) {
	after := steps(8, 100, 120)
	after[1].Time = after[0].Time.AddDate(0, 0, 1)
	if notes := strings.Join(Judge(steps(8, 100), after, usual).Notes(), "\n"); !strings.Contains(notes, "judged together") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestABaselinesMishapsAreNotMissedEveryNight(t *testing.T) {
	before := append(steps(8, 100, 100, 300), figurestest.Failed(16, "died"))
	before[2].Degraded = []string{"throttled"}
	result := Judge(before, steps(8, 100, 100), usual)
	if c := only(t, result); c.Verdict != Same || !strings.Contains(strings.Join(result.Notes(), "\n"), "in 2 cases the baseline holds only failures") {
		t.Errorf("got %s with notes %q", c.Verdict, result.Notes())
	}
}

func TestDegradedRepeatsAreLeftOutWithAWord(t *testing.T) {
	for _, reason := range []string{"too few cores", "rank 0 lost 99% " + figures.LostTime} {
		before, after := steps(8, 100, 101, 99, 100, 100), steps(8, 100, 101, 99, 900, 900)
		for _, r := range slices.Concat(before[3:], after[3:]) {
			r.Degraded = []string{reason}
		}
		result := Judge(before, after, usual)
		c := result.Cases[len(result.Cases)-1]
		if result.AnyFails() || c.Verdict != Same || len(c.Doubts) != 2 || c.Doubts[0].Text != "2 of 5 new records ran degraded (left out): "+reason {
			t.Errorf("%s, with the doubts %v", result.Summary(), c.Doubts)
		}
	}
}

func TestOnlyTheRecordsLeftOutAreSaidToBe(t *testing.T) {
	before, after := steps(8, 100, 100, 100), steps(8, 100, 100, 900)
	for _, r := range slices.Concat(before, after) {
		r.Degraded = []string{"too few cores"}
	}
	after[2].Degraded = append(after[2].Degraded, "rank 0 lost 99% "+figures.LostTime)
	if text := only(t, Judge(before, after, usual)).Doubts[0].Text; !strings.Contains(text, "3 of 3 new records ran degraded (1 left out)") {
		t.Error(text)
	}
}

func TestRecordsOnBothSidesGetAWarning(t *testing.T) {
	night := steps(8, 100, 101)
	if warning := Judge(night, night, usual).SelfWarning(); !strings.HasPrefix(warning, "2 of the 2 new records") {
		t.Errorf("got %q", warning)
	}
	if warning := Judge(night, steps(8, 101, 100), usual).SelfWarning(); warning != "" {
		t.Error(warning)
	}
}
