package systest

import (
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"epbench/internal/testenv"
)

func TestEtcdRunsBackToBack(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	c := s.serving(alone)
	matches(t, c.run(t, overEtcd, small, brief, "--format=table").wantExit(0).stdout(), `metadata through etcd`)
	s.wantUsedAndClean()
	for _, r := range c.measure(t, overEtcd, small, brief, "--repeat=2") {
		checkFigures(t, r)
		equal(t, "use_etcd", r.Config.UseEtcd, true)
	}
	s.wantUsedAndClean()

	_, before := s.runKeys()
	c.measure(t, overNIXL, small, brief)
	_, after := s.runKeys()
	equal(t, "changes without --use-etcd", after-before, 0)
}

func TestEtcdInControl(t *testing.T) {
	t.Parallel()
	underBothMPIs(t, func(t *testing.T, m testenv.MPI) {
		s := newStore(t)
		j := s.serving(mpirun(t, m, 2)).run(t, overEtcd, control, fewRounds, "--verify=each").wantExit(0)
		checkControl(t, only(t, j.records()), wholeLife)
		// NIXL still watches a disconnected peer's key, and complains when that goes.
		matches(t, j.stderr(), `\A(.*Failed to invalidate remote metadata.*NOT_FOUND\n)*\z`)
		s.wantUsedAndClean()
	})
}

func TestEtcdKeepsRunsApart(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	first := s.serving(alone).start(t, overEtcd, endless, noTimeout)
	keys := s.untilPublished(first, 2)
	prefix := regexp.MustCompile(`^/epbench/\w{16,}/`).FindString(keys[0])
	for _, key := range keys {
		equal(t, key+" being under the run's prefix", prefix != "" && strings.HasPrefix(key, prefix), true)
	}

	s.serving(alone).measure(t, overEtcd, small, brief)
	if after, _ := s.runKeys(); !slices.Equal(after, keys) {
		t.Errorf("a second run turned the first one's keys %q into %q", keys, after)
	}
	check(t, first.cmd.Process.Signal(syscall.SIGTERM))
	first.wantNothingLeft()
	equal(t, "dying by the signal", first.cmd.ProcessState.Exited(), false)
	s.wantUsedAndClean()
}

func TestEtcdIsClearedAfterARankDies(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	j := s.serving(mpirun(t, mpich, 2), "NIXL_ETCD_NAMESPACE=/ours/").start(t, overEtcd, endless, noTimeout)
	for _, key := range s.untilPublished(j, 2) {
		matches(t, key, `^/ours/\w`)
	}
	j.signalRank(1, syscall.SIGKILL)
	j.wantBlame(1, "SIGKILL")
	s.wantUsedAndClean()
}

func TestEtcdDefaultEndpoint(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	endpointOf := func(t *testing.T, c command) string {
		c = c.withNIXL(t, "NIXL_ETCD_ENDPOINTS=").besideStockEtcd(t)
		return only(t, c.measure(t, overEtcd, small, brief)).System.Settings["NIXL_ETCD_ENDPOINTS"]
	}
	parallel(t, "one node", func(t *testing.T) { equal(t, "endpoint", endpointOf(t, alone), "http://127.0.0.1:2379") })
	parallel(t, "the first node", func(t *testing.T) {
		equal(t, "endpoint", endpointOf(t, mpirun(t, mpich, 2).onHosts(t, "localhost", "b")), "http://localhost:2379")
	})
}

func TestEtcdThatRefuses(t *testing.T) {
	t.Parallel()
	// Nothing listens in a network of the run's own.
	c := alone.withNIXL(t, "NIXL_ETCD_ENDPOINTS=127.0.0.1:2379").within(unshare(t, "--net", raiseLo)...)
	j := c.run(t, overEtcd, small, noTimeout).wantExit(1)
	matches(t, j.complaint(), `^etcd at http://127.0.0.1:2379 does not answer: .*refused; .*NIXL_ETCD_ENDPOINTS`)
	equal(t, "standard output", j.stdout(), "")
}

func TestEtcdThatFreezes(t *testing.T) {
	t.Parallel()
	wantBlamed := func(t *testing.T, s store, j *job) {
		check(t, s.Process.Signal(syscall.SIGSTOP))
		frozen := time.Now()
		if j == nil {
			j = s.serving(alone).start(t, overEtcd, small, nixlTimeoutFlag)
		}
		matches(t, j.wantExit(1).complaint(), `etcd at `+regexp.QuoteMeta(s.URL))
		wantEndedByNIXLTimeout(t, frozen)
		j.wantNothingLeft()
	}
	parallel(t, "before the run", func(t *testing.T) { wantBlamed(t, newStore(t), nil) })
	for _, test := range []string{"cycle", "init"} {
		parallel(t, "in "+test, func(t *testing.T) {
			s := newStore(t)
			j := s.serving(alone).start(t, overEtcd, control, nixlTimeoutFlag, "--rounds=100000 --test="+test)
			j.until("a few rounds", func() bool {
				_, revision := s.runKeys()
				return revision > len(bystanders)+12
			})
			wantBlamed(t, s, j)
			matches(t, warningsOf(only(t, j.records())), `keys may be left under /epbench/\w+/`)
		})
	}
}
