package cli

import (
	"fmt"
	"testing"
)

func TestSuffixesMeanTheSameInCountsSizesAndRanges(t *testing.T) {
	for text, want := range map[string]string{"1K": "1024", "4k": "4096", "2M": "2097152", "1000": "1000"} {
		count, _ := whole(0, 1<<30)(text)
		size, _ := byteSize(1 << 30)(text)
		seedValue, _ := seed(text)
		inRange, _ := splitList(text + ".." + text)
		if got := fmt.Sprint(count, size, seedValue, inRange); got != fmt.Sprintf("%[1]s %[1]s %[1]s [%[1]s]", want) {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
	// The last would wrap around to 1024.
	for _, text := range []string{"", "K", "-1K", "1.5K", "1KK", "1KB", "5K", "18014398509481985K"} {
		if n, err := whole(0, 4096)(text); err == nil {
			t.Errorf("%q gives %d", text, n)
		}
	}
}
