package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"epbench/internal/lists"
	"epbench/internal/ranges"
)

// The values of Suspect.Kind.
const (
	SuspectNode = "node"
	SuspectNIC  = "nic"
	SuspectGPU  = "gpu"
	SuspectRank = "rank" // on the CPU, or late in its host's own work
	SuspectLink = "link"
)

// A Suspect is one of the fewest parts that explain a record's slow or failed paths and slow ranks.
// A link has two, one for each end, since either may be at fault.
type Suspect struct {
	Host  string `json:"host"`
	Ranks []int  `json:"ranks"`
	// Reason is a clause that names the part and gives the evidence. A link's ends share theirs.
	Reason string `json:"reason"`
	Kind   string `json:"kind"`
	// Device is a NIC's name, a GPU's UUID, or a ring's port.
	Device string `json:"device,omitempty"`
	// Peer is the host at a link's other end.
	Peer string `json:"peer,omitempty"`
	// SlurmNode is Slurm's name for the host, where that differs.
	SlurmNode string `json:"slurm_node,omitempty"`
}

// mostReasons keeps the sentence on a screen. The host list is always whole.
const mostReasons = 3

var plainWord = regexp.MustCompile(`^[\w.,-]*$`)

// SuspectSentence names the suspects of some records, and ends with their hosts as Slurm and a
// shell take them. It is empty if there are none.
func SuspectSentence(records ...*Record) string {
	var reasons, hosts []string
	for _, s := range fewestSuspects(records) {
		reasons = lists.AppendNew(reasons, s.Reason)
		hosts = append(hosts, cmp.Or(s.SlurmNode, s.Host))
	}
	if hosts == nil {
		return ""
	}
	return fmt.Sprintf("%s; avoid with --exclude=%s", strings.Join(lists.Shorten(reasons, mostReasons, "and %d more"), "; "), spellHosts(hosts))
}

// fewestSuspects has each part once. It leaves out a link if a part at one of its ends is a suspect
// too, as when pairs finds the link between 2 nodes slow, and a step finds one of them late.
func fewestSuspects(records []*Record) (suspects []Suspect) {
	type part struct{ kind, host, device, peer, ranks string }
	seen := map[part]bool{}
	for _, r := range records {
		for _, s := range r.Suspects {
			key := part{s.Kind, s.Host, s.Device, s.Peer, ranges.Spell(s.Ranks)}
			if s.Kind == SuspectNode {
				key.ranks = ""
			}
			if !seen[key] {
				seen[key] = true
				suspects = append(suspects, s)
			}
		}
	}
	explained := map[[2]string]bool{}
	for _, end := range suspects {
		if end.Kind == SuspectLink && slices.ContainsFunc(suspects, end.isExplainedBy) {
			explained[end.ends()] = true
		}
	}
	return slices.DeleteFunc(suspects, func(s Suspect) bool { return s.Kind == SuspectLink && explained[s.ends()] })
}

func (s Suspect) isExplainedBy(other Suspect) bool {
	return other.Host == s.Host && (other.Kind == SuspectNode || other.Kind != SuspectLink && slices.Equal(other.Ranks, s.Ranks))
}

func (s Suspect) ends() [2]string { return [2]string{min(s.Host, s.Peer), max(s.Host, s.Peer)} }

// spellHosts makes one word for a shell.
func spellHosts(hosts []string) string {
	list := ranges.Hostlist(hosts)
	if plainWord.MatchString(list) {
		return list
	}
	return "'" + strings.ReplaceAll(list, "'", `'\''`) + "'"
}

// suspectLines are the verdict on the hardware. A record with none was judged, and is healthy.
func (t *Table) suspectLines(r *Record) (lines []string) {
	if sentence := SuspectSentence(r); sentence != "" {
		lines = append(lines, "SUSPECT: "+sentence)
	}
	doubts := strings.Join(r.Inconclusive, "; ")
	switch doubts {
	case "":
	case t.doubts:
		lines = append(lines, "inconclusive: as for the previous case")
	default:
		lines = append(lines, "inconclusive: "+doubts)
	}
	t.doubts = doubts
	return lines
}
