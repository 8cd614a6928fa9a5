package selftest

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"epbench/internal/config"
	"epbench/report"
)

// A sound machine cannot be made to give most of these records.
func TestJudgesFailWhatTheirChecksLookFor(t *testing.T) {
	exactly := report.Verified{Checked: 10}
	printing := func(line string) report.Record {
		return report.Record{Status: report.StatusOK, Verified: exactly, Stderr: []string{"[n1 rank 0] " + line}}
	}
	withEtcd := func(r report.Record) report.Record {
		r.Config.UseEtcd = true
		return r
	}
	losing := func(lost, active []int, v report.Verified) report.Record {
		return report.Record{Status: report.StatusFailed, Phases: []report.Phase{{Active: active, Lost: lost, Verified: v}}}
	}
	for _, c := range []struct {
		check  string
		record report.Record
		want   string
	}{
		{"dispatch/fp8/host", report.Record{Status: report.StatusOK}, "no data was checked"},
		{"registration-cache", printing("rcache.c:366 UCX WARN mlx5_0: destroying inuse region 0x1877590"), "a library complained: [n1 rank 0] rcache.c"},
		{"leftover", printing("mpool.c:40 UCX WARN object 0x219fafc0 was not returned to mpool ucp_requests"), "a library complained"},
		{"leftover", printing("UCX WARN unused environment variable: UCX_TYPO"), "<nil>"},
		{"at-once", printing("invalidateRemoteMD: error invalidating remote metadata for agent 'rank5'"), "a library complained"},
		{"at-once", withEtcd(printing("error invalidating remote metadata")), "<nil>"},
		{"at-once", withEtcd(report.Record{Status: report.StatusFailed, Error: "SIGSEGV"}), "SIGSEGV"},
		{"etcd", printing(""), "rank 2 should have been killed"},
		{"etcd", report.Record{Signal: "SIGKILL", Warnings: []string{"keys may be left under /epbench/"}}, "keys may be left"},
		{"silent-peer/host", losing([]int{2}, []int{0, 1}, exactly), "<nil>"},
		{"silent-peer/host", losing([]int{1, 2}, []int{0}, exactly), "the masked ranks are [1 2]"},
		{"silent-peer/host", losing([]int{2}, []int{0, 1}, report.Verified{Checked: 10, Wrong: 1}), "1 of 10 elements are wrong"},
		{"silent-peer/host", report.Record{Status: report.StatusFailed}, "did not continue without rank 2"},
		{"slow-peer/host", report.Record{Status: report.StatusFailed, Error: "rank 2 stopped responding"}, "stopped responding"},
		{"dead-peer/host", printing(""), "0 of 7 phases"},
	} {
		r, flags := Select(regexp.MustCompile(c.check))[0].runs[0], small(config.Case{})
		r.shape(&flags, 3)
		if got := fmt.Sprint(r.verdict(flags, &c.record)); !strings.Contains(got, c.want) {
			t.Errorf("%s, given %+v: got %q, want %q", c.check, c.record, got, c.want)
		}
	}
}

func TestEveryCaseFitsAJobOfAnySize(t *testing.T) {
	for _, c := range Select(regexp.MustCompile("")) {
		if len(c.Name) >= nameWidth {
			t.Errorf("%s does not fit its column", c.Name)
		}
		for _, r := range c.runs {
			for _, ranks := range []int{2, 3, 17, 18, 512} {
				flags := small(config.Case{})
				r.shape(&flags, ranks)
				if _, err := flags.Workload(ranks); err != nil {
					t.Errorf("%s on %d ranks: %v", c.Name, ranks, err)
				}
				if _, err := config.ReadPhases(flags.Plan.String()); flags.Plan != nil && err != nil {
					t.Errorf("%s on %d ranks: %v", c.Name, ranks, err)
				}
			}
		}
	}
}
