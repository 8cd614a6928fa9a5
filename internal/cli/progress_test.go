package cli

import (
	"strings"
	"testing"
	"time"
)

func TestProgressLinesComeAtGrowingIntervals(t *testing.T) {
	p := &progress{delay: 10 * time.Second, pending: "# header\n"}
	var log strings.Builder
	var now time.Time
	update := p.lines(&log, func() time.Time { return now }, "e2e", 110)
	for second := range 210 {
		update(uint64(max(second-15, 0)))
		now = now.Add(time.Second)
	}
	const want = `# header
# e2e: starting, 10s so far
# e2e: 5 of 110 steps, 20s so far
# e2e: 25 of 110 steps, 40s so far
# e2e: 65 of 110 steps, 1m20s so far
# e2e: 110 of 110 steps, finishing, 2m20s so far
# e2e: 110 of 110 steps, finishing, 3m20s so far
`
	if log.String() != want {
		t.Errorf("got\n%swant\n%s", &log, want)
	}
}
