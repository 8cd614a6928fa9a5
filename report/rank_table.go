package report

import (
	"fmt"
	"slices"

	"epbench/internal/lists"
	"epbench/internal/ranges"
)

// These keep the description of a large job short.
const (
	mostRankGroups = 8
	mostNICsListed = 8
)

// rankLines say where ranks ran. Ranks that are alike share a line, unless verbose is set.
func rankLines(ranks []Rank, verbose, withClocks bool) (lines []string) {
	if verbose {
		for _, rank := range ranks {
			lines = append(lines, rankLine(rank, withClocks))
		}
		return lines
	}
	groups := lists.GroupBy(ranks, rankKind)
	for _, group := range groups[:min(len(groups), mostRankGroups)] {
		if len(group) == 1 {
			lines = append(lines, rankLine(group[0], withClocks))
		} else {
			lines = append(lines, groupLine(group, withClocks))
		}
	}
	if len(groups) > mostRankGroups {
		rest := slices.Concat(groups[mostRankGroups:]...)
		lines = append(lines, fmt.Sprintf("  and %s, which --verbose lists", lists.Count(len(rest), "more rank")))
	}
	return lines
}

// rankKind is the same for ranks that differ only in which host, CPUs, GPU and NICs they have, and in their GPUs' clocks.
func rankKind(rank Rank) string {
	kind := fmt.Sprint(ranges.Count(rank.CPUs), len(rank.NICs), rank.NICDistance)
	if g := rank.GPUInfo; g != nil {
		kind += g.Model + g.Driver + g.health()
	}
	return kind
}

func rankLine(rank Rank, withClocks bool) string {
	line := fmt.Sprintf("  rank %2d on %s, CPUs %s", rank.Rank, rank.Host, rank.CPUs)
	if rank.GPU != "" {
		line += ", " + rank.GPU
	}
	if g := rank.GPUInfo; g != nil {
		line += " at " + g.PCIAddress + describeGPUs([]*GPU{g}, withClocks)
	}
	return line + describeNICs(rank.NICs, rank.NICDistance)
}

func groupLine(group []Rank, withClocks bool) string {
	var numbers []int
	var hosts, nics []string
	var gpus []*GPU
	for _, rank := range group {
		numbers = append(numbers, rank.Rank)
		hosts = append(hosts, rank.Host)
		for _, nic := range rank.NICs {
			nics = lists.AppendNew(nics, nic)
		}
		if rank.GPUInfo != nil {
			gpus = append(gpus, rank.GPUInfo)
		}
	}
	line := fmt.Sprintf("  ranks %s on %s, each pinned to %s", ranges.Brief(numbers), briefHosts(hosts), lists.Count(ranges.Count(group[0].CPUs), "CPU"))
	if gpus != nil {
		line += describeGPUs(gpus, withClocks)
	}
	return line + describeNICs(nics, group[0].NICDistance)
}

func describeNICs(nics []string, distance string) string {
	if nics == nil {
		return ""
	}
	return fmt.Sprintf(", NIC %s (%s)", lists.JoinFew(nics, " ", mostNICsListed), distance)
}

// briefHosts is a host list, or a few names and a count where the names have too little in common for a short list.
func briefHosts(hosts []string) string {
	const longest, mostNames = 60, 2
	hosts = slices.Compact(slices.Sorted(slices.Values(hosts)))
	if list := ranges.Hostlist(hosts); len(list) <= longest {
		return list
	}
	return lists.JoinFew(hosts, ",", mostNames)
}
