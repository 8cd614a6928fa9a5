package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"epbench/internal/host"
)

// A counterRule says what some port counters mean once they reach a threshold. They count from boot, so
// low counts are normal: every reboot of the other end drops a link, and a killed job leaves errors.
type counterRule struct {
	severity string
	counters []string
	least    uint64
	meaning  string
}

var (
	flapping = counterRule{Warning, []string{"carrier_changes", "link_downed"}, 20, "its link is flapping; reseat its cable, unless the other end has rebooted that often"}
	damage   = counterRule{
		Warning, []string{"symbol_error", "link_error_recovery", "local_link_integrity_errors", "port_rcv_errors", "rx_icrc_encapsulated"}, 100,
		"its link has corrupted packets; clean or replace its cable if the counters keep rising",
	}
	overflow = counterRule{Info, []string{"out_of_sequence", "packet_seq_err"}, 1, "a relay's queue may have overflowed; --mode=ring shows from which size"}
)

func (s *survey) checkCounters(onRing bool) {
	rules := []counterRule{flapping, damage}
	if onRing {
		rules = append(rules, overflow)
	}
	var others []string
	for _, nic := range s.activeNICs() {
		rest := maps.Clone(nic.Counters)
		for _, rule := range rules {
			if shown := rule.exceeded(nic.Counters); len(shown) > 0 {
				s.addf(rule.severity, "counters", "%s has counted %s: %s", nic.ID(), formatCounters(shown), rule.meaning)
			}
			maps.DeleteFunc(rest, func(name string, _ uint64) bool { return slices.Contains(rule.counters, name) })
		}
		others = slices.AppendSeq(others, maps.Keys(rest))
	}
	// The message leaves out the counts, so that similar nodes share one finding.
	slices.Sort(others)
	if others != nil {
		s.addf(Info, "counters", "the ports have counted packet loss or congestion since boot (%s); --format=json has the counts, and a run shows whether they still rise",
			strings.Join(slices.Compact(others), ", "))
	}
}

func (r counterRule) exceeded(counters host.Counters) host.Counters {
	shown := maps.Clone(counters)
	maps.DeleteFunc(shown, func(name string, count uint64) bool { return count < r.least || !slices.Contains(r.counters, name) })
	return shown
}

func formatCounters(counters host.Counters) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		words = append(words, fmt.Sprint(counters[name], " ", name))
	}
	return strings.Join(words, " and ")
}
