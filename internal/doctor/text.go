package doctor

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"epbench/internal/host"
)

// Write prints the report for people.
func (r Report) Write(w io.Writer) error {
	var text strings.Builder
	for _, n := range r.Nodes {
		lines := append(n.Libraries.Lines(), fmt.Sprintf("NIXL backend: %s: %s", n.NIXLBackend, n.NIXLEvidence))
		for _, gpu := range n.GPUs {
			lines = append(lines, fmt.Sprintf("GPU: %s at %s, %s", gpu.Model, gpu.PCIAddress, gpu.UUID))
		}
		for _, nic := range n.NICs {
			lines = append(lines, "RDMA device: "+describeNIC(nic))
		}
		for _, f := range n.Findings {
			lines = append(lines, fmt.Sprintf("%s (%s): %s", f.Severity, f.Check, f.Message))
		}
		fmt.Fprintf(&text, "%s\n  %s\n", n.Host, strings.Join(lines, "\n  "))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func describeNIC(nic host.NIC) string {
	facts := []string{nic.ID(), nic.Driver, nic.PCI, nic.Netdev, nic.LinkLayer, nic.State}
	if nic.Rate > 0 {
		facts = append(facts, fmt.Sprintf("%g Gb/s", nic.Rate))
	}
	return strings.Join(slices.DeleteFunc(facts, func(fact string) bool { return fact == "" }), ", ")
}
