package systest

import (
	"strings"
	"testing"
	"time"

	"epbench/internal/testenv"
	"epbench/report"
)

func TestEdgeShapes(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name  string
		ranks int
		flags string
	}{
		{"one rank", 1, "--tokens=8 --topk=8"},
		{"one token", 2, "--tokens=1"},
		{"one token in the job", 3, "--tokens-by-rank=0,0,1 --experts=3 --topk=3"},
		{"a rank with no tokens", 3, "--tokens-by-rank=0,4,9"},
		{"no tokens at all", 2, "--tokens-by-rank=0,0"},
		{"a rank with no experts", 3, "--tokens=8 --experts=2"},
		{"a rank with neither", 3, "--tokens-by-rank=4,4,0 --experts=2"},
		{"uneven experts", 3, "--tokens=8 --experts=7 --topk=7"},
		{"every token to one expert", 3, "--tokens=8 --experts=1 --topk=1"},
		{"odd hidden sizes", 2, "--tokens=3 --hidden=1,127,129,4099 --mode=e2e --dtype=fp8,fp8-pow2,bf16"},
		{"past top-32", 2, "--tokens=3 --experts=40 --topk=33"},
		{"past 131072 tokens", 2, "--tokens-by-rank=131073,1 --hidden=1 --topk=1 --mode=e2e"},
	} {
		parallel(t, test.name, func(t *testing.T) {
			inEach(t, eachTransport, func(t *testing.T, s setup) {
				if s.mpi != nil {
					testenv.Slow(t)
				}
				for _, r := range s.ranks(t, test.ranks).measure(t, brief, "--hidden=131 --mode=dispatch,combine,e2e", test.flags) {
					equal(t, "ranks", r.World.Ranks, test.ranks)
					checkFigures(t, r)
				}
			})
		})
	}
}

func TestEveryPickDropped(t *testing.T) {
	t.Parallel()
	inEach(t, eachTransport, func(t *testing.T, s setup) {
		for _, r := range s.ranks(t, 2).measure(t, small, brief, "--drop=1 --mode=dispatch,combine,e2e") {
			equal(t, "bytes", *r.Bytes, report.Traffic{})
			equal(t, "gb_per_s", *r.GBPerSecond, report.Traffic{})
			equal(t, "having checked that outputs are zero", r.Verified.Checked > 0, true)
			checkFigures(t, r)
		}
	})
}

// The transports take turns, since each needs 10 GiB.
func TestBuffersPast4GiB(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	// Rows are 2 MiB. Rank 0 keeps two slots of its own rows and then those of
	// rank 1 in one buffer, so all that crosses the transport lands past 4 GiB.
	const shape = "--tokens-by-rank=1025,2 --hidden=1048576 --dtype=bf16 --experts=1 --topk=1"
	// The conformance suite takes the other transports as far, on sparse memory.
	j := command{deadline: 5 * time.Minute}.run(t, shape, "--num-processes=2 --warmup=0 --iters=1 --verify=each --no-diagnosis")
	if j.exitCode() == 2 && strings.Contains(j.complaint(), "of memory") {
		t.Skip(j.complaint())
	}
	r := only(t, j.wantExit(0).records())
	equal(t, "rank 0's memory being past 4 GiB", r.Ranks[0].PeakMemory > 4<<30, true)
	checkFigures(t, r)
}
