package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"epbench/internal/lists"
)

// A Port is how far an RDMA port's own counters moved during the steps, warm-up
// included. They count the traffic of every job on the node.
type Port struct {
	Host     string `json:"host"`
	Device   string `json:"device"`
	Sent     uint64 `json:"sent_bytes"`
	Received uint64 `json:"received_bytes"`
	// Errors and Congestion hold only the counters that moved.
	Errors     map[string]uint64 `json:"errors,omitempty"`
	Congestion map[string]uint64 `json:"congestion,omitempty"`
}

// Trouble names the port and its errors.
func (p Port) Trouble() string {
	var counts []string
	for _, name := range slices.Sorted(maps.Keys(p.Errors)) {
		counts = append(counts, fmt.Sprintf("%s +%d", name, p.Errors[name]))
	}
	return fmt.Sprintf("%s of %s (%s)", p.Device, p.Host, strings.Join(counts, ", "))
}

// portLines compare the NICs' bytes with those of the rows.
func portLines(r *Record) []string {
	if r.Bytes == nil || r.Bytes.NIC == nil {
		return nil
	}
	return []string{fmt.Sprintf("per rank and step: %s of rows left the node, and the RDMA ports sent %s",
		humanize.Bytes(uint64(r.Bytes.OffNode)), humanize.Bytes(uint64(*r.Bytes.NIC)))}
}

// verbsLines say how that transport wrote, if it carried traffic, and in which class any transport did.
func verbsLines(r *Record) (lines []string) {
	if r.Config.Fabric != "" {
		writes := writesOf(r, "one write per path")
		if r.System.QueuePairs > 1 {
			writes = fmt.Sprintf("%d queue pairs per path, %s", r.System.QueuePairs, writesOf(r, "one write per queue pair"))
		}
		lines = append(lines, fmt.Sprintf("verbs: %s fabric, %s", r.Config.Fabric, writes))
	}
	var class []string
	if r.System.TrafficClass != nil {
		class = append(class, fmt.Sprint("traffic class ", *r.System.TrafficClass))
	}
	if r.System.ServiceLevel != nil {
		class = append(class, fmt.Sprint("service level ", *r.System.ServiceLevel))
	}
	if class != nil {
		lines = append(lines, "RDMA: "+strings.Join(class, ", "))
	}
	return lines
}

func writesOf(r *Record, merged string) string {
	if r.Config.RowsPerWrite > 0 {
		return lists.Count(r.Config.RowsPerWrite, "row") + " per write"
	}
	return merged
}
