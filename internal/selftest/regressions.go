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
	check("registration-cache", "connecting twice and destroying, with 16 experts a rank, trips nothing in UCX's cache",
		control(config.TestCycle, 2).with(func(c *config.Case, _ int) { c.ExpertsPerRank = 16 }).judged(silentOn(stillRegistered))),
	check("leftover-registrations", "destroying leaves no pinned memory, mapping or descriptor behind",
		drill(config.DrillLeftovers).judged(silentOn(stillRegistered))),
	check("destroy-at-once", "all ranks destroy at once, and none complains of missing metadata",
		drill(config.DrillDestroyAtOnce).unless(alone).judged(survivedDestroyingAtOnce)),
	check("back-to-back", "three runs follow each other with no pause, and each connects", stepping, stepping, stepping),
	check("stale-etcd-keys", "a run connects through etcd straight after one that was killed",
		stepping.with(killLast).unless(withoutEtcd).judged(killedAndCleared), stepping.judged(soundAndCleared)),
}}

// What UCX and NIXL print of faults for which they return no error.
var (
	stillRegistered = regexp.MustCompile(`(?i)destroying inuse region|\bassertion\b.*\bfailed|\b(warn|error)\b.*(not (returned|released|destroyed)|dereg)`)
	missingMetadata = regexp.MustCompile(`(?i)error invalidating|metadata.*not[ _]found`)
)

// silentOn wants a sound run, in which no rank printed a line that matches.
func silentOn(complaint *regexp.Regexp) func(config.Case, *report.Record) error {
	return func(c config.Case, r *report.Record) error {
		if i := slices.IndexFunc(r.Stderr, complaint.MatchString); i >= 0 && r.Status == report.StatusOK {
			return fmt.Errorf("a library complained: %s", r.Stderr[i])
		}
		return sound(c, r)
	}
}

// survivedDestroyingAtOnce forgives the complaint under etcd, where NIXL's watcher makes
// it by chance: whenever a key is withdrawn whose peer has been disconnected already.
func survivedDestroyingAtOnce(c config.Case, r *report.Record) error {
	if r.Config.UseEtcd {
		return soundAndCleared(c, r)
	}
	return silentOn(missingMetadata)(c, r)
}

func withoutEtcd(r *report.Record) string {
	if !r.Config.UseEtcd {
		return "needs --use-etcd, and nixl to carry traffic"
	}
	return alone(r)
}

func killLast(c *config.Case, ranks int) {
	c.Inject = config.Injections{{Kind: config.Kill, Rank: ranks - 1}}
}

func killedAndCleared(c config.Case, r *report.Record) error {
	if r.Signal != "SIGKILL" {
		return fmt.Errorf("rank %d was to be killed, and the run ended %s: %s", c.Inject[0].Rank, r.Status, r.Error)
	}
	return keysLeft(r)
}

func soundAndCleared(c config.Case, r *report.Record) error {
	return errors.Join(sound(c, r), keysLeft(r))
}

func keysLeft(r *report.Record) error {
	if i := slices.IndexFunc(r.Warnings, func(warning string) bool { return strings.HasPrefix(warning, etcd.KeysLeft) }); i >= 0 {
		return errors.New(r.Warnings[i])
	}
	return nil
}
