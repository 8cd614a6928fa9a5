package figures

import (
	"testing"

	"epbench/report"
)

func TestNeedlessStagingMakesNoCaseOfItsOwn(t *testing.T) {
	unmarked := report.Record{Mode: "e2e", System: report.System{Staged: "mpi"}}
	for reason, want := range map[string]int{"mpi is staged through host memory, " + NeedlessStaging: 1, "ranks share a GPU": 2} {
		marked := unmarked
		marked.Degraded = []string{reason}
		if got := len(Group([]*report.Record{&unmarked, &marked})); got != want || Contended(&marked) {
			t.Errorf("%q: %d cases, want %d; contended is %v", reason, got, want, Contended(&marked))
		}
	}
}
