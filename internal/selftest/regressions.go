package selftest

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"epbench/internal/config"
	"epbench/internal/etcd"
	"epbench/report"
)

// These are the faults that NIXL EP's own tests recorded.
var regressions = group{"regressions", false, []Check{
	check("recreate-buffers", "buffers are created again after being destroyed, in the same process", control(config.TestConnect, 3)),
	check("registration-cache", "connecting twice and destroying, with 16 experts per rank, causes no error in UCX's registration cache",
		control(config.TestCycle, 2).with(func(c *config.Case, _ int) { c.ExpertsPerRank = 16 }).judged(withoutLogLine(stillRegistered))),
	check("leftover-registrations", "destroying leaves no pinned memory, mapping or descriptor behind",
		drill(config.DrillLeftovers).judged(withoutLogLine(stillRegistered))),
	check("destroy-at-once", "all ranks destroy at once, and none complains of missing metadata",
		drill(config.DrillDestroyAtOnce).unless(needsPeer).judged(survivedDestroyingAtOnce)),
	check("back-to-back", "three runs follow each other with no pause, and each connects", stepping, stepping, stepping),
	check("stale-etcd-keys", "a run connects through etcd straight after one that was killed",
		stepping.with(killLast).unless(withoutEtcd).judged(killedAndCleared), stepping.judged(succeededAndCleared)),
}}

// What UCX and NIXL print of faults for which they return no error.
var (
	stillRegistered = regexp.MustCompile(`(?i)destroying inuse region|\bassertion\b.*\bfailed|\b(warn|error)\b.*(not (returned|released|destroyed)|dereg)`)
	missingMetadata = regexp.MustCompile(`(?i)error invalidating|metadata.*not[ _]found`)
)

// withoutLogLine requires a successful run in which no rank printed a matching line.
func withoutLogLine(complaint *regexp.Regexp) func(config.Case, *report.Record) error {
	return func(c config.Case, r *report.Record) error {
		if i := slices.IndexFunc(r.Stderr, complaint.MatchString); i >= 0 && r.Status == report.StatusOK {
			return fmt.Errorf("a library complained: %s", r.Stderr[i])
		}
		return succeeded(c, r)
	}
}

// survivedDestroyingAtOnce allows the message about missing metadata under etcd. There NIXL's watcher
// prints it whenever a key is removed after its peer has disconnected, which depends on timing.
func survivedDestroyingAtOnce(c config.Case, r *report.Record) error {
	if r.Config.UseEtcd {
		return succeededAndCleared(c, r)
	}
	return withoutLogLine(missingMetadata)(c, r)
}

func withoutEtcd(r *report.Record) string {
	if !r.Config.UseEtcd {
		return "needs --use-etcd, and nixl to carry traffic"
	}
	return needsPeer(r)
}

func killLast(c *config.Case, ranks int) {
	c.Inject = config.Injections{{Kind: config.Kill, Rank: ranks - 1}}
}

func killedAndCleared(c config.Case, r *report.Record) error {
	if r.Signal != "SIGKILL" {
		return fmt.Errorf("rank %d should have been killed, but the run's status is %s: %s", c.Inject[0].Rank, r.Status, r.Error)
	}
	return keysLeft(r)
}

func succeededAndCleared(c config.Case, r *report.Record) error {
	return errors.Join(succeeded(c, r), keysLeft(r))
}

func keysLeft(r *report.Record) error {
	if i := slices.IndexFunc(r.Warnings, func(warning string) bool { return strings.HasPrefix(warning, etcd.KeysLeft) }); i >= 0 {
		return errors.New(r.Warnings[i])
	}
	return nil
}
