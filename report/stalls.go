package report

import (
	"fmt"
	"slices"

	"epbench/internal/lists"
	"epbench/internal/ranges"
)

// Unstable describes the steps that stalled: those that took far longer than the median.
type Unstable struct {
	Steps int `json:"steps"`
	// Share is their part of the time of all timed steps.
	Share float64 `json:"share"`
	// Rank caused the stalls, and the others waited for it. It is nil if no rank stands out, or if the
	// engine gives no evidence. Where several ranks caused stalls, Ranks has them all and Rank is the worst.
	Rank  *int  `json:"rank"`
	Ranks []int `json:"ranks,omitempty"`
	// OnlyLongest, unless 0, says that Rank caused only so many of the longest stalls, and that the rest have no one cause.
	OnlyLongest int `json:"only_longest,omitempty"`
}

// StallSentence describes the stalls, and is empty if the record has none.
func (r *Record) StallSentence() string {
	u := r.Unstable
	if u == nil || r.StepMicros == nil {
		return ""
	}
	return fmt.Sprintf("%d of %d steps stalled, for up to %s, and took %s of the time; %s",
		u.Steps, r.Config.Iters, spellMicros(r.StepMicros.Max), spellShare(u.Share), r.stallCause())
}

func (r *Record) stallCause() string {
	const mostHosts = 4
	u := r.Unstable
	switch {
	case u.Rank == nil && r.Config.Engine != "":
		return "this engine cannot tell which rank caused them"
	case u.Rank == nil:
		return "no rank stands out, so look for a cause in the network or one that all ranks share"
	}
	who := fmt.Sprintf("rank %d (%s)", *u.Rank, r.hostOfRank(*u.Rank))
	if u.Ranks != nil {
		var hosts []string
		for _, rank := range u.Ranks {
			hosts = lists.AppendNew(hosts, r.hostOfRank(rank))
		}
		who = fmt.Sprintf("ranks %s (%s)", ranges.Brief(u.Ranks), lists.JoinFew(hosts, ", ", mostHosts))
	}
	if u.OnlyLongest > 0 {
		return fmt.Sprintf("%s caused the longest %d", who, u.OnlyLongest)
	}
	return who + " caused them"
}

// hostOfRank allows for a stored record that lacks the rank.
func (r *Record) hostOfRank(rank int) string {
	if rank < 0 || rank >= len(r.Ranks) {
		return "?"
	}
	return r.Ranks[rank].Host
}

// EvenSamples are the Samples less those that were kept for being slow, and so are a fair draw of the steps.
func (r *Record) EvenSamples() (even []float64) {
	for i, sample := range r.Samples {
		if !slices.Contains(r.WorstSamples, i) {
			even = append(even, sample)
		}
	}
	return even
}

// stallLines follow a row of the table.
func stallLines(r *Record) (lines []string) {
	const farFromMedian = 1.5
	if r.Status != StatusOK || r.StepMicros == nil {
		return nil
	}
	if sentence := r.StallSentence(); sentence != "" {
		lines = append(lines, "unstable: "+sentence)
	}
	if step := r.StepMicros; r.GBPerSecond != nil && step.P50 > 0 && step.Mean > farFromMedian*step.P50 {
		lines = append(lines, fmt.Sprintf("GB/s comes from the mean step, %s, which is %.1f times the median", spellMicros(step.Mean), step.Mean/step.P50))
	}
	return lines
}

func spellMicros(micros float64) string {
	switch {
	case micros >= 1e4:
		return fmt.Sprintf("%.1f ms", micros/1e3)
	case micros < 1:
		return fmt.Sprintf("%.3f us", micros)
	}
	return fmt.Sprintf("%.1f us", micros)
}

// spellShare keeps a small share from reading as none.
func spellShare(share float64) string {
	if share < 0.01 {
		return "under 1%"
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}
