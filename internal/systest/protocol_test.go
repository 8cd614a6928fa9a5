package systest

import (
	"fmt"
	"slices"
	"testing"

	"epbench/internal/testenv"
	"epbench/report"
)

// checkAgainstDumps holds a record of one checked step, and its dumps, to the
// documented arithmetic and byte counts.
func checkAgainstDumps(t *testing.T, r report.Record, dumps []dump) {
	t.Helper()
	var owner []int
	for rank := range r.Ranks {
		owner = append(owner, slices.Repeat([]int{rank}, expertsOf(r, rank))...)
	}
	c, picked, received := r.Config, make([]int32, r.Config.Experts), []int32{}
	var bytes, rate report.Traffic
	for rank, d := range dumps {
		received = append(received, d.received...)
		masked := slices.Contains(c.Mask, rank)
		equal(t, "being masked", r.Ranks[rank].Masked, masked)
		count := func(figure func(*report.Traffic) *float64, copies int) {
			if share := float64(copies) * pickBytes(r) / float64(len(dumps)-len(c.Mask)); copies > 0 {
				*figure(&bytes) += share
				*figure(&rate) += share / (r.Ranks[rank].MeanMicros * 1e3)
			}
		}
		for token := range len(d.x) / c.Hidden {
			picks := slices.Clone(d.picks[token*c.TopK:][:c.TopK])
			var ranks []int
			for k, expert := range picks {
				if expert == -1 || masked || slices.Contains(c.Mask, owner[expert]) {
					picks[k] = -1
					continue
				}
				picked[expert]++
				ranks = append(ranks, owner[expert])
			}
			count(func(t *report.Traffic) *float64 { return &t.Logical }, len(ranks))
			count(func(t *report.Traffic) *float64 { return &t.ByPick }, len(ranks))
			slices.Sort(ranks)
			distinct, hosts := slices.Compact(slices.Clone(ranks)), map[string]bool{}
			count(func(t *report.Traffic) *float64 { return &t.ByRank }, len(distinct))
			values, weights := roundTrip(d.x[token*c.Hidden:][:c.Hidden], c.DType), d.weights[token*c.TopK:][:c.TopK]
			want := combine(values, picks, weights)
			if c.Protocol == "ht" {
				ranks, want = distinct, combineByRank(values, picks, weights, owner, distinct)
			}
			for _, to := range ranks {
				hosts[r.Ranks[to].Host] = true
				if to != rank {
					count(func(t *report.Traffic) *float64 { return &t.OffRank }, 1)
				}
				if r.Ranks[to].Host != r.Ranks[rank].Host {
					count(func(t *report.Traffic) *float64 { return &t.OffNode }, 1)
				}
			}
			count(func(t *report.Traffic) *float64 { return &t.ByNode }, len(hosts))
			if !slices.Equal(d.combined[token*c.Hidden:][:c.Hidden], want) {
				t.Errorf("token %d of rank %d is not what its inputs give", token, rank)
			}
		}
	}
	if !slices.Equal(received, picked) {
		t.Errorf("experts received %v, but were picked %v times", received, picked)
	}
	spell := func(t report.Traffic) string {
		return fmt.Sprintf("%.7g", []float64{t.Logical, t.OffRank, t.OffNode, t.ByPick, t.ByRank, t.ByNode})
	}
	equal(t, "bytes", spell(*r.Bytes), spell(bytes))
	equal(t, "gb_per_s", spell(*r.GBPerSecond), spell(rate))
}

// combineByRank rounds each rank's part, and adds those in rank order.
func combineByRank(values []float32, picks []int32, weights []float32, owner, ranks []int) (token []uint16) {
	sums := make([]float32, len(values))
	for _, rank := range ranks {
		own := slices.Clone(picks)
		for k, expert := range own {
			if expert != -1 && owner[expert] != rank {
				own[k] = -1
			}
		}
		for channel, bits := range combine(values, own, weights) {
			sums[channel] += fromBF16(bits)
		}
	}
	for _, sum := range sums {
		token = append(token, toBF16(sum))
	}
	return token
}

// oneStep makes the dumped step the measured one.
const oneStep = "--warmup=0 --iters=1 --verify=each"

func TestHTFollowsTheArithmetic(t *testing.T) {
	t.Parallel()
	c := setup{nil, "shm"}.ranks(t, 3)
	r, ht := c.dump(t, unevenShape, oneStep, "--protocol=ht")
	checkAgainstDumps(t, r, ht)
	_, ll := c.dump(t, unevenShape, oneStep)
	equal(t, "rounding as ll does", ht[0].equals(ll[0]), false)
	ll[0].combined = ht[0].combined
	equal(t, "having ll's other arrays", ht[0].equals(ll[0]), true)
}

func TestProtocolsAndMasksOnEveryPath(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const shape = "--tokens-by-rank=9,4,0,5 --hidden=300 --experts=10 --topk=5 --drop=0.2"
	for name, start := range map[string]func(*testing.T) command{
		"shm": func(t *testing.T) command { return setup{nil, "shm"}.ranks(t, 4) },
		"mpi": func(t *testing.T) command { return setup{&mpich, "mpi"}.ranks(t, 4) },
		"nccl": func(t *testing.T) command {
			return setup{nil, "nccl"}.ranks(t, 4).onGPUs(t)
		},
		"shm and nixl": func(t *testing.T) command { return onTwoNodes(t).behind("env", "EPBENCH_NUM_PROCESSES=2") },
	} {
		parallel(t, name, func(t *testing.T) {
			for _, flags := range []string{"--protocol=ht --dtype=bf16", "--protocol=ht --mask=0 --mode=combine", "--mask=2,1,2 --mode=dispatch"} {
				r, dumps := start(t).dump(t, shape, oneStep, flags)
				checkAgainstDumps(t, r, dumps)
			}
		})
	}
}

func TestAMaskedRankCountsInNoFigure(t *testing.T) {
	t.Parallel()
	for _, r := range (setup{nil, "shm"}).ranks(t, 3).measure(t, brief, "--tokens=4 --hidden=64 --experts=6 --topk=6 --mask=0 --protocol=ll,ht") {
		equal(t, "config.mask", fmt.Sprint(r.Config.Mask), "[0]")
		equal(t, "the masked rank's figures", r.Ranks[0].MeanMicros+r.Ranks[0].ReceivedRows, 0)
		equal(t, "recv_rows", r.Ranks[1].ReceivedRows, 2*4*2)
		equal(t, "bytes.logical", r.Bytes.Logical, 4*4*pickBytes(r))
		equal(t, "imbalance", r.Imbalance, 1)
		equal(t, "having a straggler", r.Straggler != nil && *r.Straggler == 0, false)
	}
}

func TestHTAlarmsRing(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for mode, want := range map[string]string{"e2e": "dispatch: token ", "combine": "combine: token "} {
		j := alone.run(t, small, brief, "--protocol=ht --inject=corrupt:1 --mode="+mode).wantExit(1)
		matches(t, j.complaint(), `^rank 1 .*wrong data in `+want)
	}
}

// On mpi the tasks are the ranks, and usually send no signs of life but their steps.
func TestAMaskedTaskOutwaitsTheTimeout(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, flags := range []string{"--mask=0 --inject=delay:1:20ms", "--mask=1 --inject=delay:0:20ms"} {
		parallel(t, flags, func(t *testing.T) {
			setup{&mpich, "mpi"}.ranks(t, 2).measure(t, small, "--timeout=3 --iters=160", flags)
		})
	}
}
