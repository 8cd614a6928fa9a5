package bench

// imbalance is the rows of each timed step's busiest rank over the mean rank's,
// both summed over steps. Masked ranks do not count. It is 0 where nothing was sent.
func imbalance(summaries []summary) float64 {
	summaries = unmasked(summaries)
	var busiest, all int64
	for routing := range summaries[0].RowsByRouting {
		var most int64
		for _, s := range summaries {
			most, all = max(most, s.RowsByRouting[routing]), all+s.RowsByRouting[routing]
		}
		busiest += most
	}
	return float64(busiest) * float64(len(summaries)) / float64(max(all, 1))
}
