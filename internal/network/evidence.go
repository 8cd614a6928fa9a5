package network

import (
	"cmp"
	"fmt"

	"epbench/internal/backends"
	"epbench/internal/placement"
	"epbench/report"
)

// networkTransport is the one that goes through the NICs, in a run that uses them.
func networkTransport(p *placement.Placement) string {
	return cmp.Or(p.Resolved.Paths.Between, p.Resolved.Paths.Inside, p.Engine.Name)
}

// trialShare is the share of a trial's bytes that the RDMA ports must count. It is low because the
// counting rank may miss part of the only step, and above 0 because the ports also count the launcher's
// MPI traffic.
const trialShare = 0.25

// WhyPortsIdled is empty unless the counters show that a trial's rows did not go by RDMA.
func WhyPortsIdled(p *placement.Placement, ranks []RankTraffic) string {
	transport := networkTransport(p)
	whyNot, idle := whyNotRDMA(trafficByNode(p, ranks), transport, trialShare)
	if !idle || transport == backends.Verbs {
		return ""
	}
	return whyNot
}

// confirmGPUDirect takes GPUDirect out of the record if some rank's UCX was free to
// copy through the host, and then says why.
func confirmGPUDirect(r *report.Record, ranks []RankTraffic) (whyUnconfirmed string) {
	for _, rank := range ranks {
		if rank.WhyUnconfirmed != "" {
			whyUnconfirmed = "GPUDirect is offered, but not confirmed: " + rank.WhyUnconfirmed
			r.System.GPUDirect = ""
			r.Warnings = append(r.Warnings, whyUnconfirmed)
			break
		}
	}
	return whyUnconfirmed
}

func whyNotGPUDirect(p *placement.Placement, r *report.Record) string {
	switch transport := networkTransport(p); {
	case !p.OnGPU():
		return "the rows were in host memory; it needs --device=cuda"
	case p.Resolved.Paths.Stages(transport):
		return fmt.Sprintf("%s was staged through host memory: %s", transport, p.Resolved.Paths.WhyStaged)
	case r.System.GPUDirect == "":
		return transport + " does not say whether it copied through the host; use nixl or verbs"
	}
	return ""
}

// nvlinkedHosts names the first two hosts whose GPUs are in one NVLink domain, if there are any.
func nvlinkedHosts(r *report.Record) string {
	firstHost := map[string]string{} // by domain
	for _, rank := range r.Ranks {
		if rank.GPUInfo == nil || rank.GPUInfo.NVLinkDomain == "" {
			continue
		}
		domain := rank.GPUInfo.NVLinkDomain
		firstHost[domain] = cmp.Or(firstHost[domain], rank.Host)
		if firstHost[domain] != rank.Host {
			return firstHost[domain] + " and " + rank.Host
		}
	}
	return ""
}
