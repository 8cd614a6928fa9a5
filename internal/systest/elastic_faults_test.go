package systest

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"epbench/internal/testenv"
	"epbench/report"
)

// wantMasked checks that the culprit failed the run, and that the rest first
// finished their phase without it.
func (j *job) wantMasked(culprit int, cause string, survivors ...int) report.Phase {
	j.t.Helper()
	matches(j.t, j.wantExit(1).complaint(), fmt.Sprintf(`^rank %d \(\S+\): %s`, culprit, cause))
	r := only(j.t, j.records())
	phase := only(j.t, r.Phases)
	equal(j.t, "status", r.Status, report.StatusFailed)
	equal(j.t, "the active, killed and lost", fmt.Sprint(phase.Active, phase.Killed, phase.Lost), fmt.Sprint(survivors, []int{}, []int{culprit}))
	equal(j.t, "being exact", phase.Verified.Checked > 0 && phase.Verified.Wrong == 0 && positive(phase.RecoverMillis), true)
	j.wantNothingLeft()
	return phase
}

const threeThenTwo = elastic + " --plan=[[0,1,2],[0,1]]"

func allBut(culprit int) []int {
	return slices.Delete([]int{0, 1, 2}, culprit, culprit+1)
}

func TestUnplannedDeathFailsAnElasticRun(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	forEachCulprit(t, []setup{{nil, "shm"}, {&openMPI, "shm"}}, func(t *testing.T, s setup, culprit int) {
		j := startEndless(t, s, s.ranks(t, 3), threeThenTwo, noTimeout)
		j.signalRank(culprit, syscall.SIGKILL)
		j.wantMasked(culprit, "was killed by SIGKILL", allBut(culprit)...)
	})
}

// The others wait just as long as the silent one says nothing.
func TestOnlyTheSilentRankIsMasked(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, c := range map[string]command{"shm": mpirun(t, mpich, 3), "nixl": mpirun(t, mpich, 3).onHosts(t, "a", "b", "b").withNIXL(t)} {
		parallel(t, name, func(t *testing.T) {
			phase := c.run(t, threeThenTwo, small, brief, shortTimeout, "--inject=hang:1").wantMasked(1, "stopped responding", 0, 2)
			equal(t, "having waited", *phase.DetectMillis > float64(timeout.Milliseconds())/2, true)
		})
	}
}

func TestSlowRankIsNotMasked(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := only(t, alone.measure(t, elastic, "--plan=[[0,1]] --warmup=0 --iters=5 --inject=delay:1:500ms", small, shortTimeout))
	wantPlanFollowed(t, r, planOf(t, "[[0,1]]"))
}

// A slow survivor keeps the run going after the mask, and the stopped rank must
// be gone by then: if it were there, it could be woken.
func TestMaskedRankCannotWake(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	j := alone.start(t, threeThenTwo, small, shortTimeout, "--num-processes=3 --warmup=10000000 --inject=delay:0:600ms")
	ranks := func() (running []int) {
		for _, p := range j.processes() {
			if p.rank >= 0 {
				running = append(running, p.rank)
			}
		}
		return slices.Sorted(slices.Values(running))
	}
	// Late in a wait, so that the job has long made no progress when it gives up on it.
	j.until("rank 2 to wait in a step", func() bool {
		return slices.ContainsFunc(j.processes(), func(p process) bool { return p.rank == 2 && p.cpuTime() > 300*time.Millisecond })
	})
	j.signalRank(2, syscall.SIGSTOP)
	j.until("rank 2 to be gone", func() bool { return !slices.Contains(ranks(), 2) })
	equal(t, "the ranks at work without it", fmt.Sprint(ranks()), "[0 1]")
	j.wantMasked(2, "stopped responding", 0, 1)
}

func TestElasticCorruptionNamesItsPhase(t *testing.T) {
	t.Parallel()
	// Rank 1 is killed later, and must not take its finding with it.
	j := alone.run(t, elastic, "--plan=[[0],[0,1],[0,-1]] --inject=corrupt:1", small, brief).wantExit(1)
	matches(t, j.complaint(), `^phase 1: rank 1 \(\S+\): wrong data`)
	r := only(t, j.records())
	equal(t, "status", r.Status, report.StatusWrong)
	for i, phase := range r.Phases {
		equal(t, fmt.Sprint("wrong data in phase ", i), phase.Verified.Wrong > 0, i == 1)
	}
}

func TestCutLinkMasksNobody(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	nodes := newTwoNodes(t)
	tasks := nodes.start(elastic, "--plan=[[0,1]] --num-processes=1", endless, shortTimeout)
	tasks[0].untilStepping(1)
	nodes.setCables("down", "data")
	matches(t, tasks[0].wantExit(1).complaint(), `every rank is alive.*rank \d \([ab]\)|cannot be reached`)
	equal(t, "phases", len(only(t, tasks[0].records()).Phases), 0)
	for _, task := range tasks {
		task.wantExit(1).wantNothingLeft()
	}
}

// A connect that blocks shows no sign of life, though it only waits.
func TestUnansweredConnectMasksNobody(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	nodes := newTwoNodes(t)
	nodes.ip(0, "neighbour add 198.51.100.2 lladdr 02:00:00:00:00:01 dev data")
	tasks := nodes.start(elastic, "--plan=[[0,1]] --num-processes=1", small, brief, shortTimeout)
	matches(t, tasks[0].wantExit(1).complaint(), `every rank is alive|cannot be reached`)
}
