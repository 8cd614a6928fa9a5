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

func TestHostlistHasNothingAfterABracket(t *testing.T) {
	const want = "n[8-9],n[10-11],n007,login,a1.lab,a2.lab,a3.lab"
	if got := Hostlist(strings.Fields("a2.lab n10 n9 n8 login n007 a1.lab n11 a3.lab n9")); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
