package figures

import (
	"strings"
	"testing"

	"epbench/report"
)

func TestByEngine(t *testing.T) {
	record := func(engine, transport string, tokens int, micros float64) *report.Record {
		return &report.Record{
			Mode: "e2e", Status: report.StatusOK, StepMicros: &report.Summary{P50: micros},
			Config: report.Config{Engine: engine, Transport: transport, Tokens: tokens},
		}
	}
	wrong := record("deepep", "deepep", 8, 1)
	wrong.Status = report.StatusWrong
	emulated := record("torch", "nccl", 1, 5)
	emulated.System.Emulated = true
	records := []*report.Record{
		record("", "shm", 1, 20), record("", "nixl", 1, 40), record("", "shm", 8, 30), record("", "shm", 64, 90),
		record("deepep", "deepep", 1, 10), wrong, emulated,
	}
	grid := ByEngine(Group(records))
	lines := []string{strings.Join(grid.Titles, "|")}
	for _, row := range grid.Rows {
		lines = append(lines, strings.Join(row, "|"))
	}
	got := strings.Join(lines, "\n")
	const want = `case|builtin transport=shm|builtin transport=nixl|deepep|torch emulated
e2e tokens=1|20.0 us|40.0 us (2.00x)|10.0 us (0.500x)|5.00 us
e2e tokens=8|30.0 us|-|FAILED|-`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if grid := ByEngine(Group(records[:4])); grid.Rows != nil {
		t.Errorf("one engine gave the rows %v", grid.Rows)
	}
}
