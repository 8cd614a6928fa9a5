package formats

import (
	"encoding/csv"
	"regexp"
	"slices"
	"strings"
	"testing"

	"epbench/internal/compare"
	"epbench/report"
)

// columns joins some cells of each row with spaces.
func columns(t *testing.T, text string, titles ...string) (rows []string) {
	t.Helper()
	table, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range table[1:] {
		var cells []string
		for _, title := range titles {
			cells = append(cells, row[slices.Index(table[0], title)])
		}
		rows = append(rows, strings.Join(strings.Fields(strings.Join(cells, " ")), " "))
	}
	return rows
}

func TestCSVHasARowForEachPart(t *testing.T) {
	records := everyMode()
	records[2].Status, records[2].Error = "wrong", "bad data"
	got := columns(t, written(t, ".csv", records[1:]), "mode", "tokens", "status", "part", "p50_us", "p99_us", "dispatch_p50_us", "gb_per_s", "error")
	want := []string{
		"e2e 8 ok step 100 200 25 13.92", "e2e 8 wrong step bad data", "e2e 16 failed rank 1 died", "e2e 32 ok step 400 800 100 13.92",
		"control 8 ok init 1000 2000", "control 8 ok connect 20000 40000",
		"pairs 8 ok 0->1 mlx5_0 4K 2 4 12.5", "pairs 8 ok 1->0 mlx5_0 4K 2 4 12.5",
		"elastic 8 ok phase 0 50 100", "elastic 8 ok phase 1 70 140",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
	got = columns(t, written(t, ".csv", regression(false)), "verdict", "tokens", "new_samples")
	if !slices.Equal(got, []string{"unclear 2 6", "slower 1 6", "missing 4 0", "same 3 6"}) {
		t.Errorf("got %q", got)
	}
}

func TestCSVHoldsNoFormula(t *testing.T) {
	formula := regexp.MustCompile(`^[" ]*[-=+@]`)
	for _, text := range []string{written(t, ".csv", hostile()), written(t, ".csv", hostileComparison())} {
		table, err := csv.NewReader(strings.NewReader(text)).ReadAll()
		if err != nil || !strings.Contains(text, "calc'!A1") {
			t.Fatalf("%v in\n%s", err, text)
		}
		// Spreadsheets split at commas or at semicolons, by locale.
		for _, cell := range append(slices.Concat(table...), strings.Split(text, ";")...) {
			if formula.MatchString(cell) {
				t.Errorf("a formula: %s", cell)
			}
		}
	}
}

// These headers are what the first release wrote.
func TestReleasedColumnsKeepTheirPlaces(t *testing.T) {
	records := everyMode()
	records[0].Config.Env = map[string]string{"UCX_TLS": "tcp"}
	for text, released := range map[string]string{
		written(t, ".csv", records): "" +
			"time,run,mode,status,tokens,tokens_by_rank,hidden,topk,experts,dtype,protocol,routing,drop,device," +
			"transport,warmup,iters,sync,verify,cache,seed,inject,mask,fabric,nvlink_backend,rows_per_write," +
			"use_etcd,discover_nics,nics,model,groups,groups_chosen,trace_digest,sizes,hops,test,rounds,plan," +
			"ranks,nodes,repeat,part,min_us,mean_us,p50_us,p90_us,p99_us,p999_us,max_us,dispatch_p50_us," +
			"combine_p50_us,gb_per_s,off_rank_gb_per_s,off_node_gb_per_s,logical_bytes,imbalance,checked,wrong," +
			"straggler,hosts,cpu,gpu,version,degraded,warnings,missed,error",
		written(t, ".csv", compare.Judge(records, records, compare.Options{})): "" +
			"verdict,case,part,metric,unit,old,new,change_percent,low_percent,high_percent,p,old_samples," +
			"new_samples,repeats_needed,mode,tokens,tokens_by_rank,hidden,topk,experts,dtype,protocol,routing," +
			"drop,device,transport,warmup,iters,sync,verify,cache,mask,fabric,nvlink_backend,rows_per_write," +
			"use_etcd,discover_nics,nics,groups,groups_chosen,trace_digest,sizes,hops,test,rounds,plan,ranks," +
			"nodes,nixl_backend,cpu,gpu,emulated,degraded,reason,differences",
	} {
		if header, _, _ := strings.Cut(text, "\n"); !strings.HasPrefix(header, released+",") {
			t.Errorf("the header is %s", header)
		}
	}
}

func TestCSVHasWhatARecordWasMeasuredWith(t *testing.T) {
	records := everyMode()[:1]
	r := records[0]
	r.Config.Model = "deepseek-v3"
	r.Config.Env = map[string]string{"A": "1", "B": "2"}
	r.Labels = map[string]string{"site": "north"}
	r.System.Settings = map[string]string{"UCX_TLS": "tcp"}
	r.System.Libraries = map[string]report.Library{"nixl": {Version: "1.5"}}
	got := columns(t, written(t, ".csv", records), "model", "env", "labels", "settings", "versions")
	if got[0] != "deepseek-v3 A=1 | B=2 site=north UCX_TLS=tcp nixl=1.5" {
		t.Error(got)
	}
}
