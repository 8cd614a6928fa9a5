package systest

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"epbench/internal/testenv"
	"epbench/report"
)

const (
	// timeout is long enough that a busy machine does not pass for a stopped rank.
	timeout = 2 * time.Second
	// windDown is what a launcher on a busy machine may add to it.
	windDown = 5 * time.Second
)

var (
	shortTimeout = fmt.Sprint("--timeout=", timeout)
	// noTimeout outlasts patience, so that a job that waits for it fails the test.
	noTimeout = "--timeout=1h"
)

// forEachCulprit tries the rank that reports for the job and one that does not.
func forEachCulprit(t *testing.T, setups []setup, test func(t *testing.T, s setup, culprit int)) {
	inEach(t, setups, func(t *testing.T, s setup) {
		for _, culprit := range []int{0, 2} {
			parallel(t, fmt.Sprint("rank", culprit), func(t *testing.T) { test(t, s, culprit) })
		}
	})
}

// wantBlame checks that a job failed, and that its one error names only the culprit.
func (j *job) wantBlame(culprit int, cause string) {
	j.t.Helper()
	complaint := j.wantExit(1).complaint()
	matches(j.t, complaint, fmt.Sprintf(`^rank %d \(\S+\): .*%s`, culprit, cause))
	equal(j.t, "the number of ranks named", len(regexp.MustCompile(`ranks? \d`).FindAllString(complaint, -1)), 1)
	records := j.records()
	if len(records) == 0 {
		j.t.Fatal("the failure has no record")
	}
	r := records[len(records)-1]
	equal(j.t, "status and error", r.Status+": "+r.Error, "failed: "+complaint)
	equal(j.t, "having figures", r.StepMicros != nil || r.GBPerSecond != nil, false)
}

// wantLauncherToEndIt is for a dead task, whose launcher ends the job with a code of its own.
func (j *job) wantLauncherToEndIt() {
	j.t.Helper()
	if j.exitCode() == 0 {
		j.t.Error("exit code 0 with a dead task")
	}
}

func wantEndedByTimeout(t *testing.T, since time.Time) {
	t.Helper()
	if took := time.Since(since); took > timeout+windDown {
		t.Errorf("the job took %v to end, with a timeout of %v", took, timeout)
	}
}

func TestInjectCorrupt(t *testing.T) {
	t.Parallel()
	forEachCulprit(t, everySetup, func(t *testing.T, s setup, culprit int) {
		verify := map[int]string{0: "--verify=ends", 2: "--verify=each"}[culprit]
		j := s.ranks(t, 3).run(t, small, brief, verify, fmt.Sprint("--mode=dispatch,combine,e2e --inject=corrupt:", culprit)).wantExit(1)
		equal(t, "records", len(j.records()), 3)
		for _, r := range j.records() {
			equal(t, "status", r.Status, report.StatusWrong)
			equal(t, "having wrong elements", r.Verified.Wrong > 0, true)
			matches(t, r.Error, fmt.Sprintf(`^rank %d \(\S+\): wrong data .*token \d+.*experts? \[?\d+.*channel \d+`, culprit))
			matches(t, j.stderr(), regexp.QuoteMeta(r.Error))
		}
	})
}

func TestInjectKill(t *testing.T) {
	t.Parallel()
	forEachCulprit(t, everySetup, func(t *testing.T, s setup, culprit int) {
		j := s.ranks(t, 3).run(t, small, brief, noTimeout, fmt.Sprint("--inject=kill:", culprit))
		if s.transport == "mpi" { // the task is the rank
			j.wantLauncherToEndIt()
			matches(t, j.stderr(), fmt.Sprintf(`rank %d\b`, culprit))
		} else {
			j.wantBlame(culprit, "SIGKILL")
		}
		j.wantNothingLeft()
	})
}

func TestInjectHang(t *testing.T) {
	t.Parallel()
	forEachCulprit(t, everySetup, func(t *testing.T, s setup, culprit int) {
		if s.mpi != nil || culprit == 0 {
			testenv.Slow(t)
		}
		j := s.ranks(t, 3).run(t, small, brief, shortTimeout, fmt.Sprint("--inject=hang:", culprit))
		j.wantBlame(culprit, "stopped responding")
		wantEndedByTimeout(t, only(t, j.records()).Time)
		j.wantNothingLeft()
	})
}

func TestInjectDelay(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	forEachCulprit(t, eachTransport, func(t *testing.T, s setup, culprit int) {
		for _, r := range s.ranks(t, 3).measure(t, small, brief, fmt.Sprintf("--mode=dispatch,combine,e2e --inject=delay:%d:20ms", culprit)) {
			if least := min(r.StepMicros.Min, r.Ranks[culprit].P50Micros); least < 20_000 {
				t.Errorf("%s: a step of %v us has the delay outside the clock", r.Mode, least)
			}
			if r.Straggler != nil {
				equal(t, "straggler", *r.Straggler, culprit)
			}
			checkFigures(t, r)
		}
	})
}

// The timeout is on a wait with no progress, and not on the run.
func TestSlowProgressIsNoFault(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	inEach(t, eachTransport, func(t *testing.T, s setup) {
		s.ranks(t, 3).measure(t, small, shortTimeout, "--warmup=0 --iters=30 --inject=delay:1:100ms")
	})
}

func TestCasesGoOnAfterARankDies(t *testing.T) {
	t.Parallel()
	records := alone.run(t, small, brief, "--dtype=fp8,bf16 --inject=kill:1").wantExit(1).records()
	equal(t, "records", len(records), 2)
}

func TestCasesLeftAfterABrokenJobAreCounted(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	j := mpirun(t, mpich, 2).run(t, small, brief, shortTimeout, "--transport=mpi,shm --repeat=2 --inject=hang:1").wantExit(1)
	equal(t, "status", only(t, j.records()).Status, "failed")
	matches(t, j.stderr(), "3 more measurements were not taken")
}
