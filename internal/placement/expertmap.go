package placement

import (
	"fmt"
	"os"
	"slices"

	"epbench/internal/config"
	"epbench/internal/workload"
	"epbench/internal/workload/trace"
)

// mapKey returns a cache key of everything that the case's map depends on. The file is zero without a trace.
func (p *Placement) mapKey(shaped config.Case, file traceFile) string {
	work := p.Resolved.Work.Unmapped()
	return fmt.Sprintf("map %+v %q %+v %+v %d %d %v",
		shaped.MapRequest(), shaped.Model, file, work.Rule, work.Experts, work.TopK, p.Resolved.NodeOf)
}

// mapExperts gives the workload the expert map that the case asks for, if any.
// Task 0 makes it, and calls openTrace, unless that is nil, for the load.
func (p *Placement) mapExperts(shaped config.Case, model workload.Model, file traceFile, openTrace traceOpener) error {
	request := shaped.MapRequest()
	if !request.Wanted() {
		return nil
	}
	work := p.Resolved.Work
	m, err := fromTask0(p.Cluster, p.mapKey(shaped, file), func(progress func()) (_ []workload.Map, err error) {
		var t *trace.Trace
		if openTrace != nil {
			t, err = openTrace(progress)
			if err != nil {
				return nil, fmt.Errorf("the trace %w", err)
			}
		}
		m, err := work.NewMap(request, model, t, p.Resolved.NodeOf, progress)
		return slices.Repeat([]workload.Map{m}, p.Cluster.Task.Count), err
	})
	if err != nil {
		return fmt.Errorf("--expert-map=%s: %w", request.Name, err)
	}
	p.Resolved.Work = work.WithMap(m)
	return nil
}

// warnOfUnusedMap warns if the trace's file holds an expert map that the case does not use. Only task 0, which makes
// the record, can tell whether two paths name one file.
func (p *Placement) warnOfUnusedMap() {
	tracePath := p.Resolved.Routing.File
	traceInfo, traceErr := os.Stat(tracePath)
	mapInfo, mapErr := os.Stat(p.Asked.ExpertMap)
	if p.Resolved.Work.Map.Digest == "" || traceErr == nil && mapErr == nil && !os.SameFile(traceInfo, mapInfo) {
		p.warn("the trace's file holds an expert map, which was not used; give --expert-map=" + tracePath + " to use it")
	}
}
