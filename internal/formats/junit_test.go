package formats

import (
	"encoding/xml"
	"strings"
	"testing"
)

type suite struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Skipped  int `xml:"skipped,attr"`
	Cases    []struct {
		Name    string `xml:"name,attr"`
		Failure string `xml:"failure"`
		Output  string `xml:"system-out"`
	} `xml:"testcase"`
}

func readJUnit(t *testing.T, content any) suite {
	t.Helper()
	var file struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   suite    `xml:"testsuite"`
	}
	if err := xml.Unmarshal([]byte(written(t, ".xml", content)), &file); err != nil {
		t.Fatal(err)
	}
	return file.Suite
}

func TestJUnitFailsWhatFailedOrMissedALimit(t *testing.T) {
	s := readJUnit(t, everyMode())
	if s.Tests != 6 || s.Failures != 2 || !strings.HasPrefix(s.Cases[0].Output, "step: p50 100 us, p99 200 us, 13.9 GB/s") ||
		s.Cases[1].Failure != "p99 is over 500 us" || s.Cases[5].Failure != "rank 1 died\nout of memory\nrerun: epbench --tokens=16" {
		t.Errorf("got %+v", s)
	}
}

func TestJUnitSkipsWhatIsUnclearUnlessStrict(t *testing.T) {
	if s := readJUnit(t, regression(false)); s.Tests != 4 || s.Failures != 2 || s.Skipped != 1 || !strings.HasPrefix(s.Cases[1].Failure, "slower: ") {
		t.Errorf("got %+v", s)
	}
	if s := readJUnit(t, regression(true)); s.Failures != 3 || s.Skipped != 0 {
		t.Errorf("strictly, got %+v", s)
	}
}

func TestJUnitKeepsText(t *testing.T) {
	const markup = `<script>alert(1)</script><img src=x> ]]> "q"`
	if s := readJUnit(t, hostile()); !strings.Contains(s.Cases[0].Name, markup) || !strings.Contains(s.Cases[1].Failure, markup) {
		t.Errorf("got %+v", s)
	}
}
