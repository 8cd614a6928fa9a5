package systest

import (
	"fmt"
	"os/exec"
	"strconv"
	"testing"

	"epbench/internal/testenv"
	"epbench/report"
)

// withSlowLink has a rank on each node, and holds one way between two to 10 Mbit/s.
func withSlowLink(t *testing.T, nodes, from, to int) command {
	t.Helper()
	return withSlowPaths(t, nodes, strconv.Itoa(from), strconv.Itoa(to))
}

// withSlowPaths takes a list of nodes for from, and a node or "all" for to.
func withSlowPaths(t *testing.T, nodes int, from, to string) command {
	t.Helper()
	testenv.Slow(t)
	rig := script("slow-link-rig.sh")
	if output, err := exec.Command(rig, "2", "0", "1", "1mbit", "true").CombinedOutput(); err != nil {
		testenv.Missing(t, fmt.Sprintf("network namespaces and tc's htb: %v: %s", err, output))
	}
	return command{
		prefix: []string{rig, strconv.Itoa(nodes), from, to, "10mbit"},
		env:    []string{"EPBENCH_NIXL_LIB=" + testenv.NIXL(t), "EPBENCH_SYSFS=" + t.TempDir(), "EPBENCH_TRANSPORT=nixl"},
	}
}

func wantBlame(t *testing.T, r report.Record, cause string, rank int, sentence string) {
	t.Helper()
	blame := r.Diagnosis.Blame
	if blame == nil || r.Straggler == nil {
		t.Fatalf("%s: nobody is blamed: %+v", r.Mode, r.Diagnosis)
	}
	equal(t, "the blame", fmt.Sprint(blame.Cause, blame.Rank, *r.Straggler), fmt.Sprint(cause, rank, rank))
	matches(t, blame.Sentence, sentence)
}

func TestALateRankIsNamed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const delay = 100_000.0
	run := func(t *testing.T, c command, culprit int, flags string) {
		for _, r := range c.measure(t, small, brief, flags, fmt.Sprintf("--inject=delay:%d:%vus", culprit, delay)) {
			wantBlame(t, r, report.CauseLate, culprit, fmt.Sprintf(`^rank %d \(\S+\) is late: its host's own work takes \d+\.\d ms`, culprit))
			for _, rank := range r.Ranks {
				if rank.Masked {
					equal(t, "a masked rank's split", rank.Split, nil)
					continue
				}
				split, waits := rank.Split.Dispatch, r.Diagnosis.Waits.Micros
				if r.Mode == "combine" {
					split = rank.Split.Combine
				}
				if rank.Rank == culprit && split.Counting < delay {
					t.Errorf("the late rank's time went to %+v", split)
				}
				if rank.Rank != culprit && min(split.Waiting, waits[rank.Rank][culprit]) < delay/4 {
					t.Errorf("rank %d's time went to %+v, and waits are %v", rank.Rank, split, waits)
				}
			}
		}
	}
	parallel(t, "two ranks", func(t *testing.T) { run(t, alone, 0, "") })
	parallel(t, "ht with a mask", func(t *testing.T) {
		run(t, alone, 2, "--num-processes=4 --mask=1 --protocol=ht --mode=dispatch,combine")
	})
	parallel(t, "nccl", func(t *testing.T) {
		run(t, onTwoGPUs(t), 1, "--transport=nccl")
	})
	parallel(t, "mpi", func(t *testing.T) {
		run(t, mpirun(t, mpich, 2), 1, "--transport=mpi")
	})
}

func TestAnOverloadedRankIsNamed(t *testing.T) {
	t.Parallel()
	for ranks, hot := range map[int]int{2: 1, 4: 2} {
		flags := fmt.Sprintf("--num-processes=%d --routing=hot:%d --protocol=ll,ht --tokens=128 --hidden=64", ranks, hot)
		parallel(t, flags, func(t *testing.T) {
			if ranks > 2 {
				testenv.Slow(t)
			}
			for _, r := range alone.measure(t, brief, flags) {
				wantBlame(t, r, report.CauseOverloaded, hot, fmt.Sprintf(`is overloaded: it receives %.0f rows a step`, r.Ranks[hot].ReceivedRows))
			}
		})
	}
}

func TestASlowLinkIsNamed(t *testing.T) {
	t.Parallel()
	for nodes, link := range map[int]report.Link{2: {From: 1, To: 0}, 3: {From: 0, To: 2}} {
		parallel(t, fmt.Sprint(nodes, " ranks"), func(t *testing.T) {
			r := only(t, withSlowLink(t, nodes, link.From, link.To).measure(t,
				fmt.Sprintf("--mode=dispatch --tokens=%d --warmup=0 --iters=1 --verify=off", 60*nodes)))
			wantBlame(t, r, report.CauseSlowLink, link.From, fmt.Sprintf(`^the link from rank %d \(n%[1]d\) to rank %d \(n%[2]d\) is slow: [^,]*, against [^,]*$`, link.From, link.To))
			equal(t, "the link", *r.Diagnosis.Blame.Link, link)

			// The kernel's rate says what these bytes take, whatever else runs.
			onTheWire := r.Bytes.OffRank / float64(nodes-1) * 8 / 10
			split := r.Ranks[link.To].Split.Dispatch
			near(t, "the bare transfer", split.Bare, onTheWire, 0.5)
			near(t, "the transfer", split.Transfer, onTheWire, 0.5)
			near(t, "the wait", r.Diagnosis.Waits.Micros[link.To][link.From], onTheWire, 0.5)
		})
	}
}

func TestEveryPartOfAStepIsTimed(t *testing.T) {
	t.Parallel()
	r := only(t, alone.measure(t, "--tokens=64 --warmup=0 --iters=2 --verify=off"))
	equal(t, "the first step", r.FirstStepMicros, r.Samples[0])
	for _, s := range []*report.Split{r.Diagnosis.Dispatch, r.Diagnosis.Combine} {
		// Over shared memory, the kernels move the bytes.
		if min(s.Counting, s.Transfer, s.Bare) <= 0 || s.Kernels < s.Counting || s.Waiting < 0 {
			t.Errorf("the split is %+v", s)
		}
	}
	r = only(t, alone.measure(t, small, brief, "--no-diagnosis --routing=hot:0"))
	if r.Diagnosis != nil || r.Straggler != nil || r.FirstStepMicros <= 0 {
		t.Errorf("with --no-diagnosis: %+v, and a first step of %v us", r.Diagnosis, r.FirstStepMicros)
	}
}

// Four extra steps end the bare transfer on the slot in which the probes of links
// begin. On one CPU a rank then runs ahead of its peer's reading.
func TestProbesOfLinksOverwriteNoSignal(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	c := alone.withNIXL(t).behind(onOneCPU(t)...)
	r := only(t, c.measure(t, small, "--transport=nixl --warmup=0 --iters=32 --inject=delay:1:41ms --timeout=20"))
	equal(t, "extra steps", r.Diagnosis.Steps, 4)
}
