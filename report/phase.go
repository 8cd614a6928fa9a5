package report

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"epbench/internal/ranges"
)

// A Phase is one step of an elastic plan. Its times are the slowest rank's, and
// nil where the phase had no such event.
type Phase struct {
	// Active and Killed are sorted. A killed rank is not active.
	Active []int `json:"active"`
	Killed []int `json:"killed"`
	// Joined are the new processes, and Left ended in good order just before.
	Joined []int `json:"joined"`
	Left   []int `json:"left"`
	// Lost died or fell silent unplanned, which fails the run. They were masked,
	// and are not active.
	Lost []int `json:"lost,omitempty"`
	// PIDs are the active ranks'.
	PIDs []int `json:"pids"`

	StepMicros *Summary `json:"step_us,omitempty"`
	// ReceivedRows is the mean for an active rank and a step.
	ReceivedRows float64  `json:"recv_rows"`
	Verified     Verified `json:"verified"`

	// InitMillis is for a new process to start its transports and register its buffers.
	InitMillis       *float64 `json:"init_ms"`
	ConnectMillis    *float64 `json:"connect_ms"`
	DisconnectMillis *float64 `json:"disconnect_ms"`
	// DetectMillis is from the kill until the last survivor has masked the rank,
	// and DetectOnNodeMillis the last on its node. RecoverMillis is until the last
	// has finished a step without it.
	DetectMillis       *float64 `json:"detect_ms"`
	DetectOnNodeMillis *float64 `json:"detect_on_node_ms"`
	RecoverMillis      *float64 `json:"recover_ms"`
}

// elasticColumns sum a plan up. Its phases follow in a table of their own.
var elasticColumns = []column{
	{"", "phases", 8, func(r *Record) any { return len(r.Phases) }},
	{"step", "p50 us", 10, func(r *Record) any { return median(r, r.StepMicros) }},
	{"step", "p99 us", 10, func(r *Record) any { return pick(r, r.StepMicros, func(s *Summary) float64 { return s.P99 }) }},
}

func phaseLines(r *Record) []string {
	if r.Phases == nil {
		return nil
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, "\t\t\t\t\tstep\tstep\tconnect\tdisconnect\tdetect\trecover\t")
	_, _ = fmt.Fprintln(table, "phase\tactive\tjoined\tleft\tkilled\tp50 us\tp99 us\tms\tms\tms\tms\t  result")
	for i, p := range r.Phases {
		_, _ = fmt.Fprintf(table, "%d\t%s\n", i, p.row())
	}
	_ = table.Flush() // to a string
	return strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
}

// row shows figures only if the phase's data was right.
func (p Phase) row() string {
	judged := &Record{Status: StatusOK, Verified: p.Verified}
	if p.Verified.Wrong > 0 {
		judged.Status = StatusWrong
	}
	cells := []any{
		rankList(p.Active), rankList(p.Joined), rankList(p.Left), rankList(p.Killed),
		median(judged, p.StepMicros), pick(judged, p.StepMicros, func(s *Summary) float64 { return s.P99 }),
	}
	for _, millis := range []*float64{p.ConnectMillis, p.DisconnectMillis, p.DetectMillis, p.RecoverMillis} {
		if millis == nil {
			cells = append(cells, "-")
		} else {
			cells = append(cells, figure(func(*Record) float64 { return *millis })(judged))
		}
	}
	result := verdict(judged)
	if p.Lost != nil {
		result += ",LOST:" + rankList(p.Lost)
	}
	return fmt.Sprintf(strings.Repeat("%v\t", len(cells)), cells...) + "  " + result
}

func rankList(ranks []int) string {
	if len(ranks) == 0 {
		return "-"
	}
	return ranges.Brief(ranks)
}
