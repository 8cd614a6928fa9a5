package formats

import (
	"encoding/csv"
	"regexp"
	"slices"
	"strings"
	"testing"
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
