package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"epbench/bench"
	"epbench/internal/console"
	"epbench/report"
)

const defaultProgress = "10"

// longestGap is the most time between two lines of progress, as a multiple of the time before the first.
const longestGap = 6

// progress is what an output needs to show that a long case is alive.
type progress struct {
	// delay is how long a case runs before its first line of progress, or 0 for no lines.
	delay time.Duration
	// inTask says that this process takes the timed steps of the current case, so a line would fall inside their clock.
	inTask bool
	// pending is the part of the current case's header that has not been printed. It is printed if the case turns out long.
	pending string
	// announced says that a case has started, wroteHeader that pending was printed, and warned that an urgent warning was.
	announced, wroteHeader, warned bool
}

// Announce prints the table's header before the first case runs. The other formats keep
// standard output for records, so their header goes to standard error if a case turns out long.
func (o *output) Announce(start bench.Start) {
	p := &o.progress
	p.inTask = start.InTask
	p.pending = ""
	start.Planned.Labels = o.labels
	if o.format == formatTable && !p.announced {
		var err error
		p.pending, err = o.table.Begin(start.Planned)
		o.unwritten = cmp.Or(err, o.unwritten)
		// An urgent warning is one of the reasons for a degraded result, which lead the header's warnings.
		p.warned = start.Urgent != "" && !strings.Contains(p.pending, "# degraded: ")
	}
	if o.format != formatTable && !p.wroteHeader {
		var header strings.Builder
		deferred, _ := report.NewTable(&header).Begin(start.Planned) // A Builder cannot fail.
		p.pending = header.String() + deferred
	}
	p.announced = true
	if start.Urgent != "" && !p.warned {
		p.warned = true
		printWarnings([]string{start.Urgent})
	}
}

func (p *progress) takePending() string {
	text := p.pending
	p.pending = ""
	p.wroteHeader = true
	return text
}

// Progress draws a bar if standard error is a terminal, and otherwise writes a line now and then.
// The task calls update while it waits for its ranks, which only count their steps in shared memory.
func (o *output) Progress(title string, steps int) (update func(uint64), done func()) {
	p := &o.progress
	switch {
	case p.delay == 0 || p.inTask:
		return nil, func() {}
	case term.IsTerminal(int(os.Stderr.Fd())):
		return p.bar(title, steps)
	}
	return p.lines(console.Stderr, time.Now, title, steps), func() {}
}

// bar ignores failures to draw, which do not affect the measurement.
func (p *progress) bar(title string, steps int) (update func(uint64), done func()) {
	began := time.Now()
	bar := progressbar.NewOptions(steps,
		progressbar.OptionSetWriter(console.Stderr), progressbar.OptionSetDescription(title),
		progressbar.OptionShowCount(), progressbar.OptionSetWidth(30), progressbar.OptionSetRenderBlankState(true))
	done = func() { _ = bar.Clear() }
	return func(taken uint64) {
		if p.pending != "" && time.Since(began) >= p.delay {
			done()
			fmt.Fprint(console.Stderr, p.takePending())
		}
		_ = bar.Set(int(taken))
	}, done
}

// lines returns a function that writes a line of progress if one is due. The gaps grow, to keep a long job's log short.
func (p *progress) lines(log io.Writer, now func() time.Time, title string, steps int) func(taken uint64) {
	began, due := now(), p.delay
	return func(taken uint64) {
		elapsed := now().Sub(began)
		if elapsed < due {
			return
		}
		due = elapsed + min(elapsed, longestGap*p.delay)
		fmt.Fprintf(log, "%s# %s: %s, %v so far\n", p.takePending(), title, describeSteps(int(taken), steps), elapsed.Round(time.Second))
	}
}

func describeSteps(taken, steps int) string {
	switch {
	case taken == 0:
		return "starting"
	case taken >= steps:
		return fmt.Sprintf("%d of %d steps, finishing", steps, steps)
	}
	return fmt.Sprintf("%d of %d steps", taken, steps)
}
