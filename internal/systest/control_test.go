package systest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"epbench/internal/testenv"
	"epbench/report"
)

const (
	control   = "--mode=control " + small
	fewRounds = "--warmup=1 --rounds=2"
	wholeLife = "connect destroy disconnect init reconnect"
)

// onEachControlPlane leaves NIXL out under -short.
func onEachControlPlane(t *testing.T, test func(*testing.T, command)) {
	parallel(t, "shm", func(t *testing.T) { test(t, alone) })
	parallel(t, "nixl", func(t *testing.T) {
		testenv.Slow(t)
		test(t, alone.withNIXL(t, "EPBENCH_TRANSPORT=nixl"))
	})
}

func checkControl(t *testing.T, r report.Record, operations string) {
	t.Helper()
	equal(t, "operations", strings.Join(slices.Sorted(maps.Keys(r.ControlMillis)), " "), operations)
	equal(t, "first operations", strings.Join(slices.Sorted(maps.Keys(r.FirstControlMillis)), " "), operations)
	equal(t, "having step figures", r.StepMicros != nil || r.GBPerSecond != nil, false)
	equal(t, "having checked data", r.Verified.Checked > 0, operations != "init")
	var slowest float64
	for name, s := range r.ControlMillis {
		if s.Min <= 0 || !slices.IsSorted([]float64{s.Min, s.P50, s.P90, s.P99, s.P999, s.Max}) {
			t.Errorf("the times of %s cannot be: %+v", name, s)
		}
		slowest += s.Mean
	}
	for _, rank := range r.Ranks {
		if rank.MeanMicros <= 0 || rank.MeanMicros > 1000*slowest*(1+1e-6) {
			t.Errorf("rank %d took %v us a round, and the slowest %v ms", rank.Rank, rank.MeanMicros, slowest)
		}
	}
}

func TestControlTimesWhatIsAsked(t *testing.T) {
	t.Parallel()
	onEachControlPlane(t, func(t *testing.T, c command) {
		for _, test := range []string{"cycle", "init", "connect", "disconnect", "reconnect", "destroy"} {
			parallel(t, test, func(t *testing.T) {
				j := c.run(t, control, fewRounds, "--test="+test).wantExit(0)
				r := only(t, j.records())
				checkControl(t, r, strings.Replace(test, "cycle", wholeLife, 1))
				equal(t, "test and rounds", fmt.Sprint(r.Config.Test, r.Config.Rounds), test+"2")
				equal(t, "standard error", j.stderr(), "")
			})
		}
	})
}

func TestControlChecksEachNewConnection(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for verify, checks := range map[string]int64{"off": 0, "ends": 2 * 2, "each": 4 * 2} {
		r := only(t, alone.measure(t, control, "--warmup=1 --rounds=3 --verify="+verify))
		const rowsAndTokens, hidden = 2 * (8*2 + 8), 200
		equal(t, "elements checked with --verify="+verify, r.Verified.Checked, checks*rowsAndTokens*hidden)
	}
}

func TestControlTakesLists(t *testing.T) {
	t.Parallel()
	parallel(t, "shapes", func(t *testing.T) {
		var cases []string
		for _, r := range alone.measure(t, control, fewRounds, "--experts-per-rank=8,32 --tokens=4,16") {
			checkControl(t, r, wholeLife)
			cases = append(cases, fmt.Sprint(r.Config.Experts, "x", r.Config.Tokens))
		}
		equal(t, "cases", strings.Join(slices.Sorted(slices.Values(cases)), " "), "16x16 16x4 64x16 64x4")
	})
	parallel(t, "modes and transports", func(t *testing.T) {
		testenv.Slow(t)
		var cases []string
		for _, r := range alone.withNIXL(t).measure(t, small, fewRounds, "--iters=2 --mode=control,e2e --transport=shm,nixl --experts-per-rank=16") {
			equal(t, "having control_ms", r.ControlMillis != nil, r.Mode == "control")
			cases = append(cases, r.Mode+":"+pathsOf(r))
		}
		equal(t, "cases", strings.Join(slices.Sorted(slices.Values(cases)), " "), "control:nixl//UCX control:shm// e2e:nixl//UCX e2e:shm//")
	})
}

func TestControlBetweenNodes(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	underBothMPIs(t, func(t *testing.T, m testenv.MPI) {
		r := only(t, mpirun(t, m, 3).onHosts(t, "a", "a", "b").withNIXL(t).measure(t, control, fewRounds))
		equal(t, "paths", pathsOf(r), "shm/nixl/UCX")
		checkControl(t, r, wholeLife)
	})
}

func TestMPIHasNoControlPlane(t *testing.T) {
	t.Parallel()
	j := mpirun(t, mpich, 2).run(t, control, "--transport=shm,mpi").wantExit(2)
	matches(t, j.complaint(), `--transport=mpi has no control plane`)
	equal(t, "standard output", j.stdout(), "")
}

func TestFaultsInControl(t *testing.T) {
	t.Parallel()
	onEachControlPlane(t, func(t *testing.T, c command) {
		parallel(t, "kill", func(t *testing.T) {
			j := c.run(t, control, fewRounds, noTimeout, "--test=reconnect --inject=kill:1")
			j.wantBlame(1, "SIGKILL")
			equal(t, "having control_ms", only(t, j.records()).ControlMillis != nil, false)
			j.wantNothingLeft()
		})
		parallel(t, "hang", func(t *testing.T) {
			testenv.Slow(t)
			c.run(t, control, fewRounds, nixlTimeoutFlag, "--test=destroy --inject=hang:0").wantBlame(0, "stopped responding")
		})
		parallel(t, "corrupt", func(t *testing.T) {
			j := c.run(t, control, fewRounds, "--inject=corrupt:1").wantExit(1)
			equal(t, "status", only(t, j.records()).Status, report.StatusWrong)
			matches(t, j.complaint(), `^rank 1 \(\S+\): wrong data`)
		})
		parallel(t, "delay", func(t *testing.T) {
			for name, s := range only(t, c.measure(t, control, fewRounds, "--inject=delay:1:30ms")).ControlMillis {
				if s.Min < 30 {
					t.Errorf("%s took %v ms, so the delay is outside the clock", name, s.Min)
				}
			}
		})
	})
	parallel(t, "corrupt with no data", func(t *testing.T) {
		r := only(t, alone.measure(t, control, fewRounds, "--test=init --inject=corrupt:1"))
		matches(t, warningsOf(r), `--inject=corrupt proves nothing with --test=init`)
	})
}

func TestCyclesLeaveNothingBehind(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	flat := func(t *testing.T, c command, flags string) {
		c.deadline = 5 * time.Minute
		for _, rank := range only(t, c.measure(t, control, "--warmup=5", flags)).Ranks {
			// One cycle's buffers are over 100 KiB.
			if g := rank.Growth; g == nil || g.Descriptors != 0 || g.Memory > 4<<20 {
				t.Errorf("rank %d grew by %+v", rank.Rank, g)
			}
		}
	}
	onEachControlPlane(t, func(t *testing.T, c command) { flat(t, c, "--rounds=200") })
	parallel(t, "nixl over tcp", func(t *testing.T) { flat(t, alone.withNIXL(t, "UCX_TLS=tcp"), overNIXL+" --rounds=20") })
}
