package ringbench

import "testing"

func TestTheWindowGrowsWithThePortsRate(t *testing.T) {
	for _, c := range []struct {
		rate       float64
		size, want int64
	}{{0, 64 << 10, 8}, {100, 64 << 10, 8}, {400, 64 << 10, 32}, {400, 256 << 10, 8}, {400, 8, 128}, {400, 16 << 20, 2}} {
		if got := window(c.rate, c.size); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
