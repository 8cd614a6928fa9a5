package systest

import (
	"fmt"
	"strings"
	"testing"

	"epbench/internal/testenv"
	"epbench/report"
)

const pairs = "--mode=pairs " + brief

// checkPaths wants each directed path once at each size, checked and timed.
func checkPaths(t *testing.T, r report.Record, device func(report.Path) string, sizes ...int64) {
	t.Helper()
	ranks := r.World.Ranks
	if len(r.Paths) != ranks*(ranks-1)*len(sizes) {
		t.Fatalf("%d paths among %d ranks", len(r.Paths), ranks)
	}
	paths, bytes := r.Paths, int64(0)
	for _, size := range sizes {
		for pair := range ranks * ranks {
			if pair/ranks == pair%ranks {
				continue
			}
			p := paths[0]
			paths, bytes = paths[1:], bytes+size
			equal(t, "a path", fmt.Sprint(p.From, p.To, p.Size, p.Status, p.Device), fmt.Sprint(pair/ranks, pair%ranks, size, "ok", device(p)))
			if p.LatencyMicros.Min <= 0 || p.GbitPerSecond <= 0 || p.PeakGbitPerSecond < p.GbitPerSecond {
				t.Errorf("%+v has latency %+v", p, p.LatencyMicros)
			}
		}
	}
	// A checked message before and after the timed ones, and what those carried.
	equal(t, "bytes checked", r.Verified.Checked, 3*bytes)
}

func over(transport string) func(report.Path) string {
	return func(report.Path) string { return transport }
}

func TestPairsOverEachTransport(t *testing.T) {
	t.Parallel()
	const sizes = "--sizes=1100K,1,1"
	parallel(t, "shm", func(t *testing.T) {
		checkPaths(t, only(t, alone.measure(t, pairs, sizes, "--num-processes=3")), over("shm"), 1, 1100<<10)
	})
	parallel(t, "mpi", func(t *testing.T) {
		testenv.Slow(t)
		checkPaths(t, only(t, mpirun(t, openMPI, 4).measure(t, pairs, sizes, "--transport=mpi")), over("mpi"), 1, 1100<<10)
	})
	for _, transport := range []string{"shm", "nccl"} {
		parallel(t, "cuda "+transport, func(t *testing.T) {
			testenv.Slow(t)
			r := only(t, alone.onGPUs(t).measure(t, pairs, "--sizes=1,5000 --num-processes=3 --transport="+transport))
			equal(t, "device", r.Config.Device, "cuda")
			checkPaths(t, r, over(transport), 1, 5000)
		})
	}
	parallel(t, "cuda staged", func(t *testing.T) {
		testenv.Slow(t)
		r := only(t, mpirun(t, mpich, 2).onGPUs(t).measure(t, pairs, "--sizes=5000 --num-processes=1 --transport=mpi"))
		equal(t, "the staged transport", r.System.Staged, "mpi")
		checkPaths(t, r, over("mpi"), 5000)
	})
	parallel(t, "shm and nixl", func(t *testing.T) {
		testenv.Slow(t)
		r := only(t, onTwoNodes(t).measure(t, pairs, sizes, "--num-processes=2"))
		checkPaths(t, r, func(p report.Path) string { return map[bool]string{true: "shm", false: "nixl"}[p.From/2 == p.To/2] }, 1, 1100<<10)
	})
}

// Paths that a neighbour relays must not be judged beside those that are one cable.
func TestRigPairsKnowTheirHops(t *testing.T) {
	r := only(t, inGuests(testenv.RoCERig(t).Each(allGuests)).measure(t, forGuests, "--mode=pairs --sizes=8,20K"))
	checkPaths(t, r, over("verbs"), 8, 20<<10)
	for _, p := range r.Paths {
		equal(t, fmt.Sprint("the hops from ", p.From, " to ", p.To), p.Hops, 2-(p.From+p.To)%2)
	}
}

// The leader of a round trip waits 200 ms, and so does the sender of a delivery.
func TestPairsFiguresFollowFromTheTimes(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := only(t, alone.measure(t, pairs, "--sizes=1000000 --inject=delay:1:200ms"))
	delayed := r.Paths[1]
	if got := delayed.LatencyMicros.Min; got < 100_000 || got > 180_000 {
		t.Errorf("half of a round trip with 200 ms of delay is %v us", got)
	}
	near(t, "Gbit/s of a megabyte in 200 ms", delayed.PeakGbitPerSecond, 0.04, 0.3)
	equal(t, "the way back being an outlier", r.Paths[0].Outlier, "")
}

func TestPairsNameTheWrongPath(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, verify := range []string{"ends", "each"} {
		j := alone.run(t, pairs, "--num-processes=3 --sizes=100 --inject=corrupt:0 --verify="+verify).wantExit(1)
		matches(t, j.complaint(), `^rank 0 \(\S+\): wrong data in a checked message, at byte 0 of 100 from rank 1`)
		var wrong []string
		for _, p := range only(t, j.records()).Paths {
			if p.Status != report.StatusOK {
				wrong = append(wrong, fmt.Sprint(p.From, ">", p.To, " ", p.Status))
			}
		}
		matches(t, strings.Join(wrong, "\n"), `\A1>0 wrong data in a checked message: 1 of 100 bytes, from byte 0 on\z`)
	}
}

func TestPairsMarkASlowLink(t *testing.T) {
	t.Parallel()
	j := withSlowLink(t, 3, 1, 2).run(t, "--mode=pairs --sizes=512K --warmup=0 --iters=3 --format=table").wantExit(0)
	matches(t, j.stdout(), `(?m)^# +1 +[\d.]+ +- +0\.0\d+\*$`)
	matches(t, j.stdout(), `(?m)^# rank 1 \(n1\) to rank 2 \(n2\) at 512 KiB: bandwidth is 0\.0\d+ Gbit/s`)
	equal(t, "outliers", strings.Count(j.stdout(), " at 512 KiB: bandwidth is "), 1)
	matches(t, j.stdout(), `(?m)^# SUSPECT: the link from n1 \(rank 1\) to n2 \(rank 2\) is slow [^;]*; avoid with --exclude=n1,n2$`)
}

func TestPairsNeedTwoRanks(t *testing.T) {
	t.Parallel()
	matches(t, alone.run(t, pairs, "--num-processes=1").wantExit(2).complaint(), "needs at least 2 ranks")
	matches(t, alone.run(t, pairs, "--num-processes=600").wantExit(2).complaint(), "1078200 paths, more than the limit")
}
