package systest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"epbench/internal/config"
	"epbench/internal/testenv"
	"epbench/report"
)

const (
	elastic = "--mode=elastic"
	// churn has gaps, a kill of rank 0, two kills at once, and returns from both
	// a kill and a leave. Its kills fall on all three points of a step.
	churn = "[[0,2],[0,1,2,3],[0,1,-2,3],[0,3],[-0,1,2,3],[0,1,2,3],[-1,-3,0,2]]"
)

func planOf(t *testing.T, text string) config.Phases {
	t.Helper()
	plan, err := config.ReadPhases(text)
	check(t, err)
	return plan
}

func wantPlanFollowed(t *testing.T, r report.Record, plan config.Phases) {
	t.Helper()
	equal(t, "status", r.Status, report.StatusOK)
	if len(r.Phases) != len(plan) {
		t.Fatalf("%d phases, want %d", len(r.Phases), len(plan))
	}
	var checked int64
	seen, before := map[int]bool{}, map[int]int{}
	for i, p := range r.Phases {
		equal(t, fmt.Sprint("the ranks of phase ", i), fmt.Sprint(p.Active, p.Killed, p.Lost), fmt.Sprint(plan[i].Active, plan[i].Killed, []int{}))
		equal(t, "being exact and timed", p.Verified.Checked > 0 && p.Verified.Wrong == 0 && p.StepMicros.Min > 0, true)
		checked += p.Verified.Checked

		now, joins := map[int]int{}, false
		for j, rank := range p.Active {
			now[rank] = p.PIDs[j]
			if pid, stays := before[rank]; stays {
				equal(t, "the process of a rank that stays", p.PIDs[j], pid)
			} else {
				joins = true
				equal(t, "a joining rank's process being new", seen[p.PIDs[j]] || !slices.Contains(p.Joined, rank), false)
			}
			seen[p.PIDs[j]] = true
		}
		leaves := len(before) > len(p.Active)-len(p.Joined)+len(p.Killed)
		before = now
		kills := len(p.Killed) > 0
		equal(t, fmt.Sprint("the times that phase ", i, " has"),
			[4]bool{positive(p.ConnectMillis), p.DisconnectMillis != nil, positive(p.DetectMillis), positive(p.RecoverMillis)}, [4]bool{joins, leaves, kills, kills})
		if !t.Failed() && kills && *p.RecoverMillis < *p.DetectMillis {
			t.Errorf("a good step after %v ms, before the detection at %v", *p.RecoverMillis, *p.DetectMillis)
		}
	}
	equal(t, "elements checked", r.Verified.Checked, checked)
}

func positive(value *float64) bool { return value != nil && *value > 0 }

func wantChurnFollowed(t *testing.T, c command, flags ...string) report.Record {
	t.Helper()
	file := filepath.Join(t.TempDir(), "plan.json")
	check(t, os.WriteFile(file, []byte(churn), 0o644))
	j := c.run(t, append([]string{elastic, "--plan=" + file, small, brief, noTimeout}, flags...)...).wantExit(0)
	r := only(t, j.records())
	wantPlanFollowed(t, r, planOf(t, churn))
	j.wantNothingLeft()
	return r
}

func TestElasticPlan(t *testing.T) {
	t.Parallel()
	inEach(t, withRankProcesses, func(t *testing.T, s setup) {
		for _, rank := range wantChurnFollowed(t, s.ranks(t, 4), "--iters=30").Ranks {
			equal(t, fmt.Sprint("the timed allocations of rank ", rank.Rank), rank.Allocations, 0)
		}
	})
}

func TestElasticPlanOnOtherPaths(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const four = "--num-processes=4"
	parallel(t, "ht, every step checked", func(t *testing.T) { wantChurnFollowed(t, alone, four, "--protocol=ht --verify=each") })
	parallel(t, "CUDA IPC", func(t *testing.T) { wantChurnFollowed(t, alone.onGPUs(t, "CUDA_VISIBLE_DEVICES=0,1,2,3")) })
	parallel(t, "nixl", func(t *testing.T) {
		r := wantChurnFollowed(t, alone.withNIXL(t), four, overNIXL)
		equal(t, "knowing the library", r.System.Libraries["nixl"].Path != "", true)
	})
	parallel(t, "GPUs on two nodes", func(t *testing.T) {
		r := wantChurnFollowed(t, onTwoNodes(t).onGPUs(t, "CUDA_VISIBLE_DEVICES=0,1"))
		equal(t, "paths", pathsOf(r)+" "+r.System.Staged, "shm/nixl/UCX nixl")
	})
	parallel(t, "srun", func(t *testing.T) {
		wantChurnFollowed(t, srun(t, "MpiDefault=pmix", "-N2 --kill-on-bad-exit --gpus-per-node=2", "EPBENCH_NIXL_LIB="+testenv.NIXL(t)))
	})
}

// The checker follows the same masks as the exchange, so it cannot tell if they are the wrong ones.
func TestElasticSurvivorsMatchAMaskedRun(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const shape = "--num-processes=3 --tokens=16 --hidden=64 --topk=3 --warmup=0 --iters=16"
	r := only(t, alone.measure(t, shape, elastic, "--plan=[[0,1,2],[0,-1,2]]"))
	masked := only(t, alone.measure(t, shape, "--mask=1"))
	whole := only(t, alone.measure(t, shape))
	equal(t, "rows before the kill", r.Phases[0].ReceivedRows, 16*3)
	for _, rank := range []int{0, 2} {
		equal(t, "rows after it", r.Ranks[rank].ReceivedRows, masked.Ranks[rank].ReceivedRows)
		equal(t, "their being fewer", r.Ranks[rank].ReceivedRows < whole.Ranks[rank].ReceivedRows, true)
	}
}

func TestElasticTable(t *testing.T) {
	t.Parallel()
	table, _ := alone.tableAndRecord(t, elastic, "--num-processes=6 --plan=[[1,5],[-1,2,3,5],[5]]", small, brief)
	const n = ` +[\d.e-]+`
	for _, row := range []string{
		` +elastic .* shm +3` + n + n + `  verified.*`,
		`# +phase +active +joined +left +killed +p50 us +p99 us +ms +ms +ms +ms  result`,
		`# +0 +1,5 +1,5 +- +-` + n + n + n + ` +- +- +-  verified`,
		`# +1 +2-3,5 +2-3 +- +1` + n + n + n + ` +-` + n + n + `  verified`,
		`# +2 +5 +- +2-3 +-` + n + n + ` +-` + n + ` +- +-  verified`,
	} {
		matches(t, table, "(?m)^"+row+"$")
	}
}

func TestElasticRefusesRigidTransports(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for transport, c := range map[string]command{"mpi": mpirun(t, mpich, 2), "nccl": onTwoGPUs(t)} {
		j := c.run(t, elastic, "--plan=[[0,1]] --transport="+transport).wantExit(2)
		matches(t, j.complaint(), "--transport="+transport+" cannot survive the loss of a rank .*use shm, nixl or verbs")
		equal(t, "standard output", strings.TrimSpace(j.stdout()), "")
	}
}
