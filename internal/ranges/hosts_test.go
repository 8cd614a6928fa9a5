package ranges

import (
	"strings"
	"testing"
)

func TestHostRanges(t *testing.T) {
	const want = "r1n[08-10].lab,login,r2n08.lab,n9,n10"
	if got := HostRanges(strings.Fields("r1n10.lab login r1n08.lab r2n08.lab r1n09.lab n9 n10")); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
