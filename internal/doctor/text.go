package doctor

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize/english"

	"epbench/internal/lists"
	"epbench/internal/ranges"
)

// mostOfAKind limits how many groups of nodes, and how many findings of one check, are printed.
const mostOfAKind = 8

// A section is a heading that names some hosts, and the lines that apply to them.
type section struct {
	heading string
	lines   []string
}

// Write prints the report for people, with like nodes together and the findings last.
func (r Report) Write(w io.Writer) error {
	sections := slices.Concat(r.inventory(), r.findings())
	if len(r.Nodes) == 1 {
		sections = []section{{r.Nodes[0].Host, sections[0].lines}}
		for _, f := range r.Nodes[0].Findings {
			sections[0].lines = append(sections[0].lines, f.String())
		}
	}
	var text strings.Builder
	for _, s := range sections {
		fmt.Fprintln(&text, printable(s.heading))
		for _, line := range s.lines {
			fmt.Fprintln(&text, " ", printable(line))
		}
		fmt.Fprintln(&text)
	}
	fmt.Fprintln(&text, printable(r.verdict()))
	_, err := io.WriteString(w, text.String())
	return err
}

// printable removes control characters, which text from a device or a library could hold.
func printable(line string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, line)
}

func (f Finding) String() string { return fmt.Sprintf("%s (%s): %s", f.Severity, f.Check, f.Message) }

func hostsOf(nodes []Node) string {
	var hosts []string
	for _, n := range nodes {
		hosts = append(hosts, n.Host)
	}
	return ranges.HostRanges(hosts)
}

// inventory describes the commonest kind of node, and the others by how they differ.
func (r Report) inventory() (sections []section) {
	alone := len(r.Nodes) == 1
	kinds := largestGroupsFirst(r.Nodes, func(n Node) string { return strings.Join(n.describe(alone), "\n") })
	usual := kinds[0][0].describe(alone)
	sections = append(sections, section{hostsOf(kinds[0]), usual})
	for i, kind := range kinds[1:] {
		if i == mostOfAKind {
			return append(sections, section{hostsOf(slices.Concat(kinds[1+i:]...)), []string{"differ in other ways; --format=json has all"}})
		}
		lines := kind[0].describe(alone)
		differences := lists.Filter(lines, func(line string) bool { return !slices.Contains(usual, line) })
		for _, line := range usual {
			subject, _, _ := strings.Cut(line, ",")
			label, _, _ := strings.Cut(line, ":")
			if label != gpuLabel && label != nicLabel {
				subject = label
			}
			if !slices.ContainsFunc(lines, func(l string) bool {
				return l == line || strings.HasPrefix(l, subject+",") || strings.HasPrefix(l, subject+":")
			}) {
				differences = append(differences, "lacks "+subject)
			}
		}
		sections = append(sections, section{hostsOf(kind) + ": the same, but", differences})
	}
	return sections
}

// A shared finding is one that some nodes have word for word.
type shared struct {
	Finding
	nodes []Node
}

// distinctFindings lists each finding once: the most severe first, and then the most widespread.
func (r Report) distinctFindings() (distinct []shared) {
	var all []shared
	for i, n := range r.Nodes {
		for _, f := range n.Findings {
			all = append(all, shared{f, r.Nodes[i : i+1]})
		}
	}
	for _, same := range largestGroupsFirst(all, func(s shared) Finding { return s.Finding }) {
		distinct = append(distinct, shared{same[0].Finding, nodesOf(same)})
	}
	slices.SortStableFunc(distinct, func(a, b shared) int { return cmp.Compare(a.severityRank(), b.severityRank()) })
	return distinct
}

func nodesOf(findings []shared) (nodes []Node) {
	seen := map[string]bool{}
	for _, f := range findings {
		for _, n := range f.nodes {
			if !seen[n.Host] {
				seen[n.Host] = true
				nodes = append(nodes, n)
			}
		}
	}
	return nodes
}

// findings has a section for each set of hosts that shares some.
func (r Report) findings() (sections []section) {
	show := func(f Finding, nodes []Node) {
		heading := "Findings on " + hostsOf(nodes)
		at := slices.IndexFunc(sections, func(s section) bool { return s.heading == heading })
		if at < 0 {
			at = len(sections)
			sections = append(sections, section{heading: heading})
		}
		sections[at].lines = append(sections[at].lines, f.String())
	}
	kinds := largestGroupsFirst(r.distinctFindings(), func(s shared) Finding { return Finding{Severity: s.Severity, Check: s.Check} })
	slices.SortStableFunc(kinds, func(a, b []shared) int { return cmp.Compare(a[0].severityRank(), b[0].severityRank()) })
	for _, kind := range kinds {
		for i, f := range kind {
			if i == mostOfAKind {
				show(Finding{f.Severity, f.Check, fmt.Sprintf("%d more of this kind; --format=json has all", len(kind)-i)}, nodesOf(kind[i:]))
				break
			}
			show(f.Finding, f.nodes)
		}
	}
	return sections
}

func (r Report) verdict() string {
	text := english.Plural(len(r.Nodes), "node", "")
	if len(r.Ring) == 2 {
		text += ", addressed as a pair"
	} else if r.Ring != nil {
		text += ", addressed as the ring " + strings.Join(r.Ring, " - ")
	}
	var counts []string
	for _, severity := range []string{Error, Warning} {
		found := lists.Filter(r.distinctFindings(), func(s shared) bool { return s.Severity == severity })
		count := english.Plural(len(found), severity, "")
		if len(found) > 0 && len(r.Nodes) > 1 {
			count += " on " + hostsOf(nodesOf(found))
		}
		counts = append(counts, count)
	}
	return text + ": " + strings.Join(counts, "; ")
}
