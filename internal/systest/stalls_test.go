package systest

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"epbench/internal/testenv"
	"epbench/report"
)

// wantStalls allows for more stalls than were planted, which a busy machine adds.
func wantStalls(t *testing.T, r report.Record, steps, rank int) {
	t.Helper()
	if u := r.Unstable; u == nil || u.Steps < steps || u.Rank == nil || *u.Rank != rank {
		t.Fatalf("want %d stalls from rank %d, and got %q, in steps of %+v", steps, rank, r.StallSentence(), r.StepMicros)
	}
}

func TestARankThatStallsIsNamed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for nodes, culprit := range map[int]int{4: 2, 8: 7} {
		parallel(t, fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			hosts := strings.Fields("n0 n1 n2 n3 n4 n5 n6 n7")[:nodes]
			table, r := mpirun(t, mpich, nodes).onHosts(t, hosts...).tableAndRecord(t, small,
				fmt.Sprintf("--transport=mpi --iters=200 --no-diagnosis --inject=stall:%d:3s:200", culprit))
			wantStalls(t, r, 1, culprit)
			matches(t, table, fmt.Sprintf(`(?m)^# +unstable: \d+ of 200 steps stalled.*rank %d \(n%[1]d\) caused the`, culprit))
			for _, rank := range r.Ranks {
				if rank.MaxMicros < 1.5e6 || rank.P99Micros > rank.MaxMicros/2 || rank.P99Micros < rank.P50Micros {
					t.Errorf("rank %d has a p99 of %g us and a maximum of %g", rank.Rank, rank.P99Micros, rank.MaxMicros)
				}
			}
		})
	}
}

// Rank 1 does nothing but wait for rank 0's delays, so that is where the signal finds it.
func TestARankThatIsFrozenWhileItWaitsIsNamed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	j := alone.start(t, small, "--num-processes=3 --warmup=1 --iters=30 --verify=off --no-diagnosis --inject=delay:0:50ms --inject=delay:2:1ms")
	// The timed steps need 1.5 s in which the rank runs, so a freeze is sure to fall among them.
	j.until("the record", func() bool {
		time.Sleep(600 * time.Millisecond)
		for _, p := range j.processes() {
			if p.rank == 1 {
				_ = syscall.Kill(p.pid, syscall.SIGSTOP) // It may have just ended.
				time.Sleep(1500 * time.Millisecond)
				_ = syscall.Kill(p.pid, syscall.SIGCONT)
			}
		}
		return j.stdout() != ""
	})
	r := only(t, j.wantExit(0).records())
	equal(t, "the faults", r.Config.Inject, "delay:0:50ms,delay:2:1ms")
	wantStalls(t, r, 1, 1)
}

func TestTimeline(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	j := alone.run(t, small, "--num-processes=3 --mask=2 --mode=e2e,combine --iters=5 --inject=stall:1:1s:4 --timeline=steps.json").wantExit(0)
	var trace struct {
		TraceEvents []struct {
			Name, Ph string
			TS, Dur  float64
			PID, TID int
			Args     struct {
				Name string
				Step int
			}
		}
	}
	check(t, json.Unmarshal([]byte(readText(j.dir, "steps.json")), &trace))
	names, halves := map[int]string{}, map[int][]float64{}
	var long []string
	var step int
	for _, e := range trace.TraceEvents {
		switch {
		case e.Ph == "M":
			names[e.TID], _, _ = strings.Cut(e.Args.Name, " (")
		case e.Name != "wait":
			step = e.Args.Step
			halves[e.TID] = append(halves[e.TID], e.Dur)
		}
		if e.Dur > 0.6e6 {
			mode := strings.Fields(names[e.PID])[0]
			long = append(long, fmt.Sprint(mode, " ", names[e.TID], " ", e.Name, " ", step))
		}
	}
	equal(t, "the long events", strings.Join(long, ", "), "e2e rank 0 dispatch 3, e2e rank 0 wait 3, e2e rank 1 dispatch 3, "+
		"combine rank 0 combine 3, combine rank 0 wait 3, combine rank 1 combine 3")
	equal(t, "ranks in two measurements", len(halves), 4)
	records := j.records()
	equal(t, "the longest dispatch", max(halves[2][6], halves[3][6]), records[0].DispatchMicros.Max)
	equal(t, "the longest combine", max(halves[5][3], halves[6][3]), records[1].CombineMicros.Max)
	equal(t, "allocations", records[0].Ranks[0].Allocations, 0)
}

func TestLimit(t *testing.T) {
	t.Parallel()
	// Every token picks all 4 experts, so each rank sends each other one a row for each of its tokens.
	const shape, rowBytes = "--dtype=bf16 --hidden=1000 --experts=4 --topk=4 --tokens-by-rank=10,20,30,100", 2000.0
	wantLimit := func(t *testing.T, r report.Record, by string, bytes, gbPerSecond float64) {
		t.Helper()
		equal(t, "the link", fmt.Sprint(r.Limit.By, *r.Limit.Rank, r.Limit.GBPerSecond), fmt.Sprint(by, 3, gbPerSecond))
		near(t, "the limit", r.Limit.StepMicros, bytes/gbPerSecond/1000, 1e-9)
		near(t, "the share", r.Limit.Share, r.Limit.StepMicros/r.StepMicros.P50, 1e-9)
	}
	parallel(t, "NICs", func(t *testing.T) {
		testenv.Slow(t)
		twoNodes := mpirun(t, mpich, 4).onHosts(t, "a", "a", "b", "b")
		// Node b sends 260 rows, and node a receives them through the one NIC that its ranks share.
		table, r := twoNodes.tableAndRecord(t, shape, brief, threeNICs(t), "--transport=mpi --nic=zeta")
		near(t, "the limit", r.Limit.StepMicros, 260*2*rowBytes/50e3, 1e-9)
		matches(t, table, `(?m)^# +limit: at the 50 GB/s of NICs shared by 2 ranks, rank \d \(\w\) needs 20\.8 us, .*% of the median step`)
		r = only(t, twoNodes.measure(t, shape, brief, threeNICs(t), "--transport=mpi --nic=zeta,alpha --mode=dispatch"))
		wantLimit(t, r, report.LimitNIC, 200*rowBytes, 50)
	})
	parallel(t, "NVLink", func(t *testing.T) {
		testenv.Slow(t)
		r := only(t, alone.onGPUs(t, "CUDA_VISIBLE_DEVICES=0,1,2,3", "FAKE_NVLINKS=18").measure(t, shape, brief, "--mask=0 --no-diagnosis"))
		wantLimit(t, r, report.LimitNVLink, 200*2*rowBytes, 450)
	})
	parallel(t, "no rate", func(t *testing.T) {
		table, r := alone.tableAndRecord(t, small, brief)
		bare := func(rank int) float64 { return r.Ranks[rank].Split.Dispatch.Bare + r.Ranks[rank].Split.Combine.Bare }
		equal(t, "the limit", fmt.Sprint(r.Limit.By, r.Limit.StepMicros), fmt.Sprint(report.LimitBare, max(bare(0), bare(1))))
		matches(t, table, `(?m)^# +limit: no link's rate is known; the bare transfer takes`)
	})
}
