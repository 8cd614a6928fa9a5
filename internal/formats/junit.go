package formats

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

	"epbench/internal/compare"
	"epbench/internal/figures"
	"epbench/report"
)

// A Test is one line of a JUnit report. It passed unless it has a Failure, or
// says why it was Skipped.
type Test struct {
	Class, Name      string
	Seconds          float64
	Failure, Skipped string
	Output           string
}

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Time     string `xml:"time,attr"`
}

type junitSuite struct {
	junitCounts
	Skipped int         `xml:"skipped,attr"`
	Cases   []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitMessage `xml:"failure"`
	Skipped *junitMessage `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// WriteJUnit writes tests as one suite.
func WriteJUnit(w io.Writer, name string, tests []Test) error {
	suite, seconds := junitSuite{junitCounts: junitCounts{Name: name, Tests: len(tests)}}, 0.0
	for _, t := range tests {
		c := junitCase{Class: cmp.Or(t.Class, name), Name: t.Name, Time: fmt.Sprintf("%.3f", t.Seconds), Output: t.Output}
		if t.Failure != "" {
			first, _, _ := strings.Cut(t.Failure, "\n")
			c.Failure = &junitMessage{first, t.Failure}
			suite.Failures++
		} else if t.Skipped != "" {
			c.Skipped = &junitMessage{Message: t.Skipped}
			suite.Skipped++
		}
		suite.Cases, seconds = append(suite.Cases, c), seconds+t.Seconds
	}
	suite.Time = fmt.Sprintf("%.3f", seconds)
	text, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		junitCounts
		Suite junitSuite `xml:"testsuite"`
	}{junitCounts: suite.junitCounts, Suite: suite}, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}

// writeRecordsAsJUnit makes a test of each case, which fails if any of its records did.
func writeRecordsAsJUnit(w io.Writer, records []*report.Record) error {
	var tests []Test
	for _, c := range figures.Present(records) {
		t := Test{Class: "epbench." + c.Setting("mode"), Name: c.Name, Failure: figures.Trouble(c.Records) + evidence(c.Records)}
		for _, p := range figures.Typical(c.Records) {
			t.Output += fmt.Sprintf("%s: p50 %s, p99 %s", p.Name, timeOrDash(p.Micros.P50), timeOrDash(p.Micros.P99))
			if p.GBPerSecond > 0 {
				t.Output += ", " + figures.Number(p.GBPerSecond) + " GB/s"
			}
			t.Output += "\n"
			t.Seconds += p.Micros.P50 / 1e6
		}
		notes := slices.Concat(alertLines(c.Records), aboutLine(c.Records), figures.MixedCases([]*figures.Case{c}), figures.Doubts(c.Records))
		t.Output += strings.Join(notes, "\n")
		tests = append(tests, t)
	}
	return WriteJUnit(w, "epbench", tests)
}

func alertLines(records []*report.Record) (lines []string) {
	for _, alert := range figures.Alerts(records) {
		lines = append(lines, alert.Name+": "+alert.Value)
	}
	return lines
}

// aboutLine gives the records' model and labels, or no line if they have none.
func aboutLine(records []*report.Record) []string {
	if about := figures.About(records); about != "" {
		return []string{"labels: " + about}
	}
	return nil
}

// evidence is the lines that follow a failure's reason.
func evidence(records []*report.Record) (text string) {
	bad := figures.LastBad(records)
	for _, line := range bad.Stderr {
		text += "\n" + line
	}
	if bad.Rerun != "" {
		text += "\nrerun: " + bad.Rerun
	}
	return text
}

// writeComparisonAsJUnit shows an unclear case as skipped, unless it fails.
func writeComparisonAsJUnit(w io.Writer, result *compare.Result) error {
	var tests []Test
	for _, c := range result.Cases {
		verdict := fmt.Sprintf("%s: %s", c.Verdict, c.Reason)
		lines := slices.Concat([]string{verdict}, alertLines(c.After), spellEach(c.Differences), spellEach(c.Doubts), aboutLine(c.After))
		t := Test{Class: "epbench." + c.Mode, Name: c.Name, Output: strings.Join(lines, "\n")}
		if result.Fails(c.Verdict) {
			t.Failure = t.Output + evidence(c.After)
		} else if c.Verdict == compare.Unclear {
			t.Skipped = verdict
		}
		tests = append(tests, t)
	}
	return WriteJUnit(w, "epbench compare", tests)
}
