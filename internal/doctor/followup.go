package doctor

import (
	"cmp"
	"slices"

	"epbench/internal/host"
)

// A followUp is the input of the checks that a node's first task runs after the surveys are merged. No
// single task sees all of the node's GPUs, or knows which routes the ring needs.
type followUp struct {
	Node   Node
	Routes []route
}

func (c cluster) followUps(tasks int) []followUp {
	followUps := make([]followUp, tasks)
	for _, s := range c {
		if !s.Unfinished {
			followUps[s.tasks[0]] = followUp{Node{CPUs: s.CPUs, GPUs: s.GPUs, NICs: s.NICs}, s.routes}
		}
	}
	return followUps
}

// A followUpResult is kept small, because every task receives all of them.
type followUpResult struct {
	Pairings []host.Pairing
	Findings []Finding
}

func (f followUp) run(sysfs string) followUpResult {
	pairings := f.Node.pair(sysfs)
	f.Node.checkNearCPUs(sysfs)
	f.Node.checkRoutes(f.Routes)
	return followUpResult{pairings, f.Node.Findings}
}

// finish adds the follow-up's result to the node, and sorts the findings, most severe first.
func (s *survey) finish(result followUpResult) Node {
	for i, pairing := range result.Pairings {
		s.GPUs[i].Pairing = pairing
	}
	s.Findings = append(s.Findings, result.Findings...)
	slices.SortStableFunc(s.Findings, func(a, b Finding) int { return cmp.Compare(a.severityRank(), b.severityRank()) })
	return s.Node
}

func (f Finding) severityRank() int { return slices.Index([]string{Error, Warning, Info}, f.Severity) }
