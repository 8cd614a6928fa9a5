package report

import "fmt"

// The values of Limit.By.
const (
	LimitNIC    = "nic"
	LimitNVLink = "nvlink"
	// LimitBare stands in where no link's rate is known. It is a measurement, and no bound.
	LimitBare = "bare"
)

// A Limit is the least time that the busiest rank's bytes need on its links.
type Limit struct {
	StepMicros float64 `json:"step_us"`
	// Share is StepMicros over the median step.
	Share float64 `json:"share"`
	By    string  `json:"by"`
	// Rank is the busiest, and GBPerSecond its links' rate in one direction. Both are absent with LimitBare.
	Rank        *int    `json:"rank,omitempty"`
	GBPerSecond float64 `json:"gb_per_s,omitempty"`
	// SharedBy counts the ranks that use those NICs, if there are several. The bytes of all of them count.
	SharedBy int `json:"shared_by,omitempty"`
}

// LimitSentence describes the limit, and is empty if the record has none.
func (r *Record) LimitSentence() string {
	l := r.Limit
	if l == nil {
		return ""
	}
	need := fmt.Sprintf("%s, %s of the median step", spellMicros(l.StepMicros), spellShare(l.Share))
	if l.By == LimitBare || l.Rank == nil {
		return "no link's rate is known; the bare transfer takes " + need
	}
	links := "its NICs"
	switch {
	case l.By == LimitNVLink:
		links = "its NVLink"
	case l.SharedBy > 1:
		links = fmt.Sprintf("NICs shared by %d ranks", l.SharedBy)
	}
	return fmt.Sprintf("at the %.4g GB/s of %s, rank %d (%s) needs %s", l.GBPerSecond, links, *l.Rank, r.hostOfRank(*l.Rank), need)
}

// limitLines follow a row of the table.
func limitLines(r *Record) []string {
	if r.Limit == nil || r.Status != StatusOK {
		return nil
	}
	return []string{"limit: " + r.LimitSentence()}
}
