package inject

import (
	"testing"
	"time"

	"epbench/internal/config"
)

func TestPauses(t *testing.T) {
	c := config.Case{Iters: 400, Inject: config.Injections{
		{Kind: config.Stall, Rank: 1, Delay: time.Second, Every: 200},
		{Kind: config.Delay, Rank: 1, Delay: time.Millisecond},
		{Kind: config.Delay, Rank: 2, Delay: time.Hour},
	}}
	for step := -201; step < 700; step++ {
		want := time.Millisecond
		if step == 199 || step == 399 {
			want += time.Second
		}
		if got := For(c, 1).pauseIn(step); got != want {
			t.Errorf("step %d pauses for %v, want %v", step, got, want)
		}
	}
	if For(c, 0).ActsInSteps() {
		t.Error("rank 0 has another rank's fault")
	}
}
