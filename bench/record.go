package bench

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"epbench/internal/lists"
	"epbench/internal/network"
	"epbench/internal/ranges"
	"epbench/report"
)

// fill decodes what the ranks reported, and adds it to the record.
func (m *measurement) fill(r *report.Record, res *results) error {
	res.summaries = make([]summary, len(res.Summaries))
	warnings := make([][]string, len(res.summaries))
	traffic := make([]network.RankTraffic, len(res.summaries))
	for rank, encoded := range res.Summaries {
		s := &res.summaries[rank]
		if err := json.Unmarshal(encoded, s); err != nil {
			return err
		}
		placed := r.Ranks[rank]
		s.Rank.Rank, s.Rank.Host = rank, placed.Host
		s.Rank.GPU, s.Rank.CPUs = placed.GPU, placed.CPUs
		s.Rank.NICs, s.Rank.NICDistance = s.Network.NICs, s.Network.NICDistance
		r.Ranks[rank] = s.Rank
		warnings[rank] = slices.Concat(s.Network.Warnings, s.Warnings, s.Network.Verbs.Warnings)
		traffic[rank] = s.traffic()
	}
	r.Warnings = append(r.Warnings, mergeWarnings(warnings)...)
	noteLibraries(r, res.summaries[0])
	noteProvenance(r, res.summaries)
	tallyChecks(r, res.summaries)
	if err := m.mode.fill(m.placement, r, *res); err != nil {
		return err
	}
	network.Judge(m.placement, r, traffic)
	// This comes last, because it depends on the NICs' counters.
	r.Limit = limitOf(m.placement, r, res.summaries)
	return nil
}

// detailsOf decodes the part of each summary that is the mode's own.
func detailsOf[T any](summaries []summary) ([]T, error) {
	details := make([]T, len(summaries))
	for rank, s := range summaries {
		if err := json.Unmarshal(s.Detail, &details[rank]); err != nil {
			return nil, err
		}
	}
	return details, nil
}

func noteLibraries(r *report.Record, s summary) {
	r.System.Settings = s.Settings
	r.System.Engine = s.Engine
	for name, library := range s.Libraries {
		r.System.Libraries[name] = report.Library{Path: library.Path, Version: library.Version}
	}
}

// noteProvenance adds what the engines' child processes report. One degraded or emulated rank marks the whole record.
func noteProvenance(r *report.Record, summaries []summary) {
	for _, s := range slices.Backward(summaries) {
		maps.Copy(r.System.Libraries, s.Provenance.Libraries)
		for _, reason := range s.Provenance.Degraded {
			r.Degraded = lists.AppendNew(r.Degraded, reason)
		}
		if s.Provenance.Emulated {
			r.System.Emulated = true
			r.Degraded = lists.AppendNew(r.Degraded, "a stand-in took the place of the library or its device, so the times say nothing of either")
		}
	}
}

// mergeWarnings gives each text once, with the ranks that gave it unless all did.
func mergeWarnings(byRank [][]string) (merged []string) {
	var texts []string
	ranks := map[string][]int{}
	for rank, warnings := range byRank {
		for _, text := range warnings {
			ranks[text] = append(ranks[text], rank)
			if len(ranks[text]) == 1 {
				texts = append(texts, text)
			}
		}
	}
	for _, text := range texts {
		if len(ranks[text]) < len(byRank) {
			text = fmt.Sprintf("rank %s: %s", ranges.Spell(ranks[text]), text)
		}
		merged = append(merged, text)
	}
	return merged
}

// tallyChecks adds up the ranks' checks. One wrong row spoils later results on other ranks, so the error comes from the
// rank that saw wrong data first.
func tallyChecks(r *report.Record, summaries []summary) {
	first := -1
	for rank, s := range summaries {
		r.Verified.Checked += s.Tally.Checked
		r.Verified.Wrong += s.Tally.Wrong
		if s.Tally.Checked > 0 {
			r.Verified.Rule = s.Rule
		}
		if s.Tally.Wrong > 0 && (first < 0 || s.Tally.CleanChecks < summaries[first].Tally.CleanChecks) {
			first = rank
		}
	}
	if first >= 0 {
		r.Status = report.StatusWrong
		r.Error = fmt.Sprintf("rank %d (%s): wrong data in %s (%d of %d elements are wrong)",
			first, r.Ranks[first].Host, summaries[first].Tally.First, r.Verified.Wrong, r.Verified.Checked)
	}
}
