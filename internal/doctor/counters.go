package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"epbench/internal/host"
)

// A sign is a kind of counter. These count from boot, so a few mean nothing:
// every reboot of the other end drops a link, and a killed job leaves errors.
type sign struct {
	severity string
	counters []string
	from     uint64
	meaning  string
}

var (
	flapping = sign{Warning, []string{"carrier_changes", "link_downed"}, 20, "its link keeps dropping; reseat its cable, unless the other end has rebooted that often"}
	damage   = sign{
		Warning, []string{"symbol_error", "link_error_recovery", "local_link_integrity_errors", "port_rcv_errors", "rx_icrc_encapsulated"}, 100,
		"its link has damaged packets; clean or replace its cable if these still rise",
	}
	overflow = sign{Info, []string{"out_of_sequence", "packet_seq_err"}, 1, "a relay's queue may have overflowed; --mode=ring shows from which size"}
)

func (s *site) judgeCounters(onRing bool) {
	signs := []sign{flapping, damage}
	if onRing {
		signs = append(signs, overflow)
	}
	var others []string
	for _, nic := range s.activeNICs() {
		rest := maps.Clone(nic.Counters)
		for _, sign := range signs {
			if shown := sign.in(nic.Counters); len(shown) > 0 {
				s.find(sign.severity, "counters", "%s has counted %s: %s", nic.ID(), spellCounters(shown), sign.meaning)
			}
			maps.DeleteFunc(rest, func(name string, _ uint64) bool { return slices.Contains(sign.counters, name) })
		}
		others = slices.AppendSeq(others, maps.Keys(rest))
	}
	// Without the counts, like nodes share one finding.
	if slices.Sort(others); others != nil {
		s.find(Info, "counters", "past traffic has met loss or congestion (%s); --format=json has the counts, and a run shows whether they still rise",
			strings.Join(slices.Compact(others), ", "))
	}
}

func (s sign) in(counters host.Counters) host.Counters {
	shown := maps.Clone(counters)
	maps.DeleteFunc(shown, func(name string, count uint64) bool { return count < s.from || !slices.Contains(s.counters, name) })
	return shown
}

func spellCounters(counters host.Counters) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		words = append(words, fmt.Sprint(counters[name], " ", name))
	}
	return strings.Join(words, " and ")
}
