package report

import (
	"strings"
	"testing"
)

func TestTheMatrixOfManyRanksFitsAndKeepsItsOutlier(t *testing.T) {
	r := mesh(1<<20, strings.Split(strings.Repeat("x", 100), "")...)
	r.Config.Sizes = []int64{1 << 20}
	r.Paths[15*99+69].GbitPerSecond = 12.5 // from 15 to 70
	r.MarkOutliers()
	lines := pairsLines(r)
	text := strings.Join(lines, "\n")
	for _, line := range lines {
		if len(line) > 132 {
			t.Errorf("a line has %d columns", len(line))
		}
	}
	row := "   14" + strings.Repeat("   100 ", 10) + "  12.5*   100 "
	if len(lines) > 40 || !strings.Contains(text, row) || !strings.Contains(text, "rank 15 (x) to rank 70 (x) at 1.0 MiB: bandwidth is 12.5") {
		t.Errorf("got\n%s", text)
	}
}
