package systest

import (
	"encoding/json"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"epbench/internal/testenv"
	"epbench/report"
)

// askPrometheus returns the data of a reply from the HTTP API.
func askPrometheus[Data any](t *testing.T, address string) Data {
	t.Helper()
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(address)
	check(t, err)
	defer response.Body.Close()
	var reply struct {
		Error string
		Data  Data
	}
	check(t, json.NewDecoder(response.Body).Decode(&reply))
	if reply.Error != "" {
		t.Fatalf("%s: %s", address, reply.Error)
	}
	return reply.Data
}

// alertRules returns the name of every rule, and "NAME: SUMMARY" for each alert that fires.
func alertRules(t *testing.T, server string) (names, firing []string) {
	t.Helper()
	type alert struct {
		State       string
		Annotations struct{ Summary string }
	}
	type rule struct {
		Name, LastError string
		Alerts          []alert
	}
	groups := askPrometheus[struct{ Groups []struct{ Rules []rule } }](t, server+"/api/v1/rules").Groups
	for _, r := range only(t, groups).Rules {
		equal(t, "the error of "+r.Name, r.LastError, "")
		names = append(names, r.Name)
		for _, a := range r.Alerts {
			if a.State == "firing" {
				firing = append(firing, r.Name+": "+a.Annotations.Summary)
			}
		}
	}
	return names, firing
}

func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	check(t, json.Unmarshal([]byte(readText(script("monitoring/dashboard.json"))), &dashboard))
	for _, panel := range dashboard.Panels {
		queries = append(queries, only(t, panel.Targets).Expr)
	}
	equal(t, "having panels", len(queries) > 0, true)
	return queries
}

// saveRecords writes a new store, and returns its path.
func saveRecords(t *testing.T, records ...report.Record) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "night.jsonl")
	for _, r := range records {
		check(t, report.Append(path, &r))
	}
	return path
}

// calm removes the findings that a busy machine can add to any run. The diagnosis goes too,
// or else the report would find the suspects in it again.
func calm(r report.Record) report.Record {
	r.Suspects, r.Diagnosis, r.Unstable = nil, nil, nil
	return r
}

// One Prometheus sees a series of nights. Each bad night has one fault, which must fire its own alert and no other.
func TestAlertsAndDashboardOnPrometheus(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	server := testenv.Prometheus(t, script("monitoring/alerts.yaml"), folder)

	const step = "--model=deepseek-v3 --hidden=200 --tokens=8 --warmup=1 --iters=20"
	healthy := calm(only(t, alone.measure(t, step)))
	crowded := calm(only(t, alone.behind(onOneCPU(t)...).measure(t, small, brief)))
	connecting := calm(only(t, alone.measure(t, small, "--mode=control --warmup=0 --rounds=1")))
	wrong := calm(only(t, alone.run(t, step, "--inject=corrupt:1").wantExit(1).records()))
	late := only(t, alone.measure(t, step, "--inject=delay:1:100ms"))
	late.Unstable = nil
	stalled := only(t, alone.measure(t, step, "--inject=stall:1:1s:15"))
	stalled.Suspects, stalled.Diagnosis = nil, nil
	stale := healthy
	stale.Time = stale.Time.Add(-37 * time.Hour)

	good := saveRecords(t, healthy, crowded, connecting)
	// Noise cannot raise the minimum of 20 steps to anywhere near the planted delay.
	against := func(baseline string) string { return "--metric=min --baseline=" + baseline + " " }
	unfired, _ := alertRules(t, server)
	for _, night := range []struct{ name, args, alert string }{
		{"no file", "", "EpbenchNoRecentResults: There are no results"},
		{"good", against(good) + good, ""},
		{"wrong data", saveRecords(t, wrong), "EpbenchCaseFailed: A case in mode e2e failed"},
		{"slower", against(saveRecords(t, healthy)) + saveRecords(t, calm(late)), "EpbenchGateFailed: "},
		{"a late rank", saveRecords(t, late), "EpbenchSuspectNode: Node " + late.Ranks[1].Host + " holds up"},
		{"a stall", saveRecords(t, stalled), "EpbenchStalls: Stalled steps took over 10% of a case's time. Rank 1 caused them."},
		{"stale", saveRecords(t, stale), "EpbenchNoRecentResults: "},
		{"good with no baseline", good, ""},
	} {
		if night.args != "" {
			alone.run(t, "report", night.args, "--output="+filepath.Join(folder, "epbench.prom")).wantExit(0)
		}
		awaitAlert(t, server, night.name, night.alert)
		unfired = slices.DeleteFunc(unfired, func(name string) bool { return strings.HasPrefix(night.alert, name+":") })
	}
	equal(t, "the rules that never fired", strings.Join(unfired, " "), "")

	// As in Grafana, each query covers a range of time, which here has all the nights.
	span := url.Values{"start": {healthy.Time.Format(time.RFC3339)}, "end": {time.Now().Format(time.RFC3339Nano)}, "step": {"100ms"}}
	emptyQueries := slices.DeleteFunc(dashboardQueries(t), func(query string) bool {
		span.Set("query", query)
		return len(askPrometheus[struct{ Result []any }](t, server+"/api/v1/query_range?"+span.Encode()).Result) > 0
	})
	equal(t, "the panels with no data", strings.Join(emptyQueries, "; "), "")
}

// awaitAlert waits until the only alert that fires starts with want. If want is empty, none may fire.
func awaitAlert(t *testing.T, server, night, want string) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		_, firing := alertRules(t, server)
		if want == "" && len(firing) == 0 || want != "" && len(firing) == 1 && strings.HasPrefix(firing[0], want) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s: the alerts are %q, want %q", night, firing, want)
		}
	}
}
