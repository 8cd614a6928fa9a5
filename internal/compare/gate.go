package compare

// DefaultMaxRepeat is the most repeats that a sweep takes to settle a case, unless the user says otherwise.
const DefaultMaxRepeat = 30

// A Round is some more repeats of a case: those numbered From, and up to but not including To.
type Round struct {
	From, To int
	// RiskShare is for their records. Over all the rounds that a case could get, the shares add up to at most 1.
	RiskShare float64
}

// NextRounds returns the repeats to measure next for each unclear case, keyed by its records' Case field. Planned gives
// each case's original number of repeats, and most is the limit for all.
func (r *Result) NextRounds(planned map[string]int, most int) map[string]Round {
	taken := map[string]int{}
	for _, record := range r.New {
		taken[record.Case] = max(taken[record.Case], record.Repeat+1)
	}
	rounds := map[string]Round{}
	for _, c := range r.Cases {
		if c.Verdict != Unclear {
			continue
		}
		for _, record := range c.After {
			first, isPlanned := planned[record.Case]
			from := taken[record.Case]
			if !isPlanned || from >= most || first >= most {
				continue
			}
			rounds[record.Case] = nextRound(first, from, most)
		}
	}
	return rounds
}

// nextRound spends half of the risk on the last round, which has the most evidence, and divides the rest
// equally among the earlier ones.
func nextRound(planned, taken, most int) Round {
	// Small rounds waste few launches, but each further test costs a little statistical power.
	const mostRounds = 8
	size := max(2, (most-planned+mostRounds-1)/mostRounds)
	round := Round{From: taken, To: min(taken+size, most), RiskShare: 0.5}
	if round.To < most {
		round.RiskShare /= mostRounds
	}
	return round
}
