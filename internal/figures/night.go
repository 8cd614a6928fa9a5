package figures

import (
	"slices"
	"time"

	"epbench/report"
)

// LongestNight is less than a day, so that a night never includes the next night's runs.
const LongestNight = 20 * time.Hour

// Span gives the times of the earliest and the latest record.
func Span(records []*report.Record) (first, last time.Time) {
	for i, r := range records {
		if i == 0 || r.Time.Before(first) {
			first = r.Time
		}
		if i == 0 || r.Time.After(last) {
			last = r.Time
		}
	}
	return first, last
}

// Nights groups records by the occasion on which they were measured, the earliest first. Consecutive runs
// are one night until there is a long pause, or until one of its cases is measured again by another Slurm
// job or by a run with repeats of its own.
func Nights(records []*report.Record) (nights [][]*report.Record) {
	const longestPause = 6 * time.Hour
	var start, end time.Time
	var jobOf map[string]string
	for _, run := range runs(records) {
		first, last := Span(run)
		var cases []string
		for _, r := range run {
			cases = append(cases, Key(Request(r)))
		}
		job, repeats := run[0].World.SlurmJob, run[0].Run != "" && slices.ContainsFunc(run, func(r *report.Record) bool { return r.Repeat > 0 })
		again := slices.ContainsFunc(cases, func(key string) bool {
			earlierJob, measured := jobOf[key]
			return measured && (repeats || earlierJob != job)
		})
		if nights == nil || again || first.Sub(end) > longestPause || first.Sub(start) > LongestNight {
			nights = append(nights, nil)
			start, end = first, last
			jobOf = map[string]string{}
		}
		for _, key := range cases {
			jobOf[key] = job
		}
		if last.After(end) {
			end = last
		}
		nights[len(nights)-1] = append(nights[len(nights)-1], run...)
	}
	return nights
}

// runs are in the order of their starts. A record with no id is a run of its own.
func runs(records []*report.Record) (runs [][]*report.Record) {
	index := map[string]int{}
	for _, r := range slices.SortedStableFunc(slices.Values(records), byTime) {
		if _, seen := index[r.Run]; !seen || r.Run == "" {
			index[r.Run] = len(runs)
			runs = append(runs, nil)
		}
		runs[index[r.Run]] = append(runs[index[r.Run]], r)
	}
	return runs
}

// Present is each case with only the records of the last night that measured it.
func Present(records []*report.Record) []*Case {
	nightOf := map[*report.Record]int{}
	for i, night := range Nights(records) {
		for _, r := range night {
			nightOf[r] = i
		}
	}
	cases := Group(records)
	for _, c := range cases {
		last := nightOf[slices.MaxFunc(c.Records, func(a, b *report.Record) int { return nightOf[a] - nightOf[b] })]
		c.Records = slices.DeleteFunc(c.Records, func(r *report.Record) bool { return nightOf[r] != last })
		slices.SortStableFunc(c.Records, byTime)
	}
	return cases
}

func byTime(a, b *report.Record) int { return a.Time.Compare(b.Time) }
