package figures

import (
	"fmt"
	"testing"

	"epbench/internal/config"
	"epbench/report"
)

// cellsOf spells each column as its name, its modes and its values.
func cellsOf(columns []report.Column, records ...*report.Record) (text string) {
	for _, c := range columns {
		text += fmt.Sprint(c.Name, c.Modes)
		for _, r := range records {
			text += " " + c.Value(r)
		}
		text += "; "
	}
	return text
}

func TestColumnsOfCases(t *testing.T) {
	cases := []config.Case{
		{Mode: "e2e", Flags: []string{"--seed=7", "--num-processes=2", "--timeout=1"}},
		{Mode: "combine", Flags: []string{"--seed=7", "--num-processes=4", "--engine=torch", "--python=/opt/python"}},
		{Mode: "pairs", Flags: []string{"--sizes=8"}},
	}
	first := &report.Record{Mode: "e2e", Case: cases[0].Name(), World: report.World{Ranks: 4}}
	second := &report.Record{Mode: "combine", Case: cases[1].Name(), World: report.World{Ranks: 8}, Config: report.Config{Engine: "torch"}}
	const want = "engine[e2e combine] builtin torch; ranks[e2e combine] 4 8; mode[e2e combine] e2e combine; python[e2e combine] unset /opt/python; "
	if got := cellsOf(ColumnsOfCases(cases), first, second); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestStoredRowsNeverLookAlike(t *testing.T) {
	record := func(protocol, run string, repeat int) *report.Record {
		return &report.Record{Mode: "e2e", Run: run, Repeat: repeat, Config: report.Config{Protocol: protocol}}
	}
	for want, records := range map[string][]*report.Record{
		"":                                    {record("ll", "a", 0)},
		"protocol[e2e] ll ht; ":               {record("ll", "a", 0), record("ht", "b", 1)},
		"run[e2e] a a b; repeat[e2e] 0 1 0; ": {record("ll", "a", 0), record("ll", "a", 1), record("ll", "b", 0)},
		"record[e2e] 1 2; ":                   {record("ll", "a", 0), record("ll", "a", 0)},
	} {
		if got := cellsOf(ColumnsOfRecords(records), records...); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
