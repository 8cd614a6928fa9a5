package pairs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/placement"
	"epbench/report"
)

// mostPaths bounds a record, which has some 250 bytes for each.
const mostPaths = 1 << 20

// Check refuses a job that has no pairs, or too many.
func Check(p *placement.Placement) (warnings []string, err error) {
	ranks := len(p.Ranks)
	if ranks < 2 {
		return nil, errors.New("--mode=pairs needs at least 2 ranks; raise --num-processes, or launch more tasks")
	}
	if paths := ranks * (ranks - 1) * len(p.Resolved.Sizes); paths > mostPaths {
		return nil, fmt.Errorf("--mode=pairs on %d ranks would record %d paths, more than the limit of %d; give fewer --sizes, or run fewer ranks on each node",
			ranks, paths, mostPaths)
	}
	if p.Asked.Dump != "" {
		warnings = append(warnings, "--dump writes nothing with --mode=pairs")
	}
	if p.Asked.Cache == config.CacheCold {
		warnings = append(warnings, "--cache=cold has no effect with --mode=pairs")
	}
	return warnings, nil
}

// WarnOfWindow names the transports that cannot keep a window's messages apart.
func WarnOfWindow(p *placement.Placement) (warnings []string) {
	for _, name := range p.Resolved.Paths.Names() {
		if p.Asked.Window > 1 && !backends.CutsWrites(name) {
			warnings = append(warnings, fmt.Sprintf("%s carries a window as one message, so its bandwidth is that of %d times the size",
				name, p.Asked.Window))
		}
	}
	return warnings
}

// Fill adds every rank's findings to the record.
func Fill(r *report.Record, findings []Findings) {
	var wrong []report.Path
	for _, found := range findings {
		r.Paths = append(r.Paths, found.Paths...)
		wrong = append(wrong, found.Wrong...)
	}
	order := func(a, b report.Path) int {
		return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	}
	slices.SortFunc(r.Paths, order)
	find := func(from, to int, size int64) *report.Path {
		i, _ := slices.BinarySearchFunc(r.Paths, report.Path{From: from, To: to, Size: size}, order)
		return &r.Paths[i]
	}
	for i := range r.Paths {
		if there := &r.Paths[i]; there.From < there.To {
			back := find(there.To, there.From, there.Size)
			there.StallMicros += back.StallMicros
			back.StallMicros = there.StallMicros
		}
	}
	for _, w := range wrong {
		find(w.From, w.To, w.Size).Status = w.Status
	}
	r.MarkOutliers()
}
