package cli

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"epbench/internal/config"
	"epbench/internal/console"
	"epbench/internal/lists"
	"epbench/report"
)

// progressInterval keeps a batch job's log short.
const progressInterval = 10 * time.Second

// A sweepProgress is an output that also says how far a sweep has come. It
// writes whole lines, which suit a log as well as a terminal.
type sweepProgress struct {
	*output
	log io.Writer
	now func() time.Time

	left  map[string]int           // measurements, by case
	costs map[string]time.Duration // of each case's latest

	done, total, failed, skipped int
	began, lastRecord, lastLine  time.Time
}

func newSweepProgress(out *output, cases []config.Case, stored config.Stored) *sweepProgress {
	p := &sweepProgress{output: out, log: console.Stderr, now: time.Now, left: map[string]int{}, costs: map[string]time.Duration{}}
	for c := range config.Schedule(cases, stored) {
		p.left[c.Name()]++
		p.total++
	}
	for _, c := range cases {
		p.skipped += c.Repeat
	}
	p.skipped -= p.total
	p.began, p.lastRecord = p.now(), p.now()
	return p
}

func (p *sweepProgress) begin() {
	line := fmt.Sprintf("run %s: %s to take", p.run, lists.Count(p.total, "measurement"))
	if p.skipped > 0 {
		line += fmt.Sprintf(", and %d stored already", p.skipped)
	}
	fmt.Fprintln(p.log, line)
}

func (p *sweepProgress) Progress(title string, steps int) (update func(uint64), done func()) {
	return p.output.Progress(fmt.Sprintf("%d/%d %s", p.done+1, p.total, title), steps)
}

func (p *sweepProgress) Record(r *report.Record) error {
	err := p.output.Record(r)
	if r.Rerun != "" {
		fmt.Fprintln(p.log, "to rerun that case:", r.Rerun)
	}
	if r.Status != report.StatusOK {
		p.failed++
	}
	now := p.now()
	p.costs[r.Case], p.lastRecord = now.Sub(p.lastRecord), now
	p.left[r.Case]--
	if p.done++; p.done == p.total || now.Sub(p.lastLine) >= progressInterval {
		p.lastLine = now
		fmt.Fprintln(p.log, p.describe())
	}
	return err
}

func (p *sweepProgress) describe() string {
	line := fmt.Sprintf("run %s: %d of %d taken in %v", p.run, p.done, p.total, p.lastRecord.Sub(p.began).Round(time.Second))
	if p.failed > 0 {
		line += fmt.Sprintf(", %d failed", p.failed)
	}
	if p.done < p.total {
		line += fmt.Sprintf("; about %v left", max(time.Second, p.estimate().Round(time.Second)))
	}
	return line
}

// estimate uses each case's own duration, since they differ a thousandfold, and the mean for cases that
// have not run yet.
func (p *sweepProgress) estimate() (left time.Duration) {
	mean := p.lastRecord.Sub(p.began) / time.Duration(p.done)
	for name, count := range p.left {
		left += time.Duration(count) * cmp.Or(p.costs[name], mean)
	}
	return left
}
