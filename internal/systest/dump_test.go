package systest

import (
	"fmt"
	"math"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"codeberg.org/sbinet/npyio/npy"

	"epbench/internal/testenv"
	"epbench/report"
)

// A dump is one rank's arrays.
type dump struct {
	x, combined     []uint16
	picks, received []int32
	weights         []float32
}

func (d dump) equals(other dump) bool {
	return slices.Equal(d.x, other.x) && slices.Equal(d.combined, other.combined) && slices.Equal(d.picks, other.picks) &&
		slices.Equal(d.received, other.received) && slices.Equal(d.weights, other.weights)
}

// dump measures one case, and reads back what each rank wrote.
func (c command) dump(t *testing.T, flags ...string) (r report.Record, dumps []dump) {
	t.Helper()
	j := c.run(t, append(flags, "--dump=new/folder")...).wantExit(0)
	r = only(t, j.records())
	for rank := range r.Ranks {
		dir, tokens := filepath.Join(j.dir, "new/folder", fmt.Sprint("rank", rank)), int(tokensOf(r.Config, rank))
		dumps = append(dumps, dump{
			x:        readArray[uint16](t, dir, "x", "<u2", tokens, r.Config.Hidden),
			combined: readArray[uint16](t, dir, "combined", "<u2", tokens, r.Config.Hidden),
			picks:    readArray[int32](t, dir, "topk_idx", "<i4", tokens, r.Config.TopK),
			weights:  readArray[float32](t, dir, "topk_weights", "<f4", tokens, r.Config.TopK),
			received: readArray[int32](t, dir, "recv_count", "<i4", expertsOf(r, rank)),
		})
	}
	return r, dumps
}

func readArray[T any](t *testing.T, dir, name, dtype string, shape ...int) (values []T) {
	t.Helper()
	file, err := os.Open(filepath.Join(dir, name+".npy"))
	check(t, err)
	defer file.Close()
	reader, err := npy.NewReader(file)
	check(t, err)
	if got := reader.Header.Descr; strings.Trim(got.Type, "'") != dtype || got.Fortran || !slices.Equal(got.Shape, shape) {
		t.Fatalf("%s is %+v, want %s of shape %v", file.Name(), got, dtype, shape)
	}
	if !slices.Contains(shape, 0) {
		check(t, reader.Read(&values))
	}
	return values
}

const unevenShape = "--tokens-by-rank=9,0,5 --hidden=300 --experts=130 --topk=5 --drop=0.2"

func TestDumpFollowsTheArithmetic(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	inEach(t, eachTransport, func(t *testing.T, s setup) {
		for _, flags := range []string{"--dtype=fp8", "--dtype=fp8-pow2 --mode=dispatch", "--dtype=bf16 --mode=combine --verify=each", "--dtype=mxfp8", "--dtype=nvfp4"} {
			r, dumps := s.ranks(t, 3).dump(t, unevenShape, brief, flags)
			picked, received := make([]int32, r.Config.Experts), []int32{}
			for rank, d := range dumps {
				received = append(received, d.received...)
				h, k := r.Config.Hidden, r.Config.TopK
				for token := range len(d.x) / h {
					picks := d.picks[token*k:][:k]
					for i, expert := range picks {
						if expert != -1 {
							picked[expert]++
							equal(t, "a token's first pick of an expert", slices.Index(picks, expert), i)
						}
					}
					want := combine(roundTrip(d.x[token*h:][:h], r.Config.DType), picks, d.weights[token*k:][:k])
					if !slices.Equal(d.combined[token*h:][:h], want) {
						t.Errorf("%s: token %d of rank %d is not what its inputs give", flags, token, rank)
					}
				}
			}
			if !slices.Equal(received, picked) {
				t.Errorf("%s: experts received %v, but were picked %v times", flags, received, picked)
			}
			if distinct := len(slices.Compact(slices.Sorted(slices.Values(dumps[0].combined)))); distinct < 100 {
				t.Errorf("%s: %d distinct outputs prove little", flags, distinct)
			}
		}
	})
}

func TestSeedFixesTheData(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, dtype := range []string{"fp8", "fp8-pow2", "bf16"} {
		parallel(t, dtype, func(t *testing.T) {
			if dtype != "fp8" {
				testenv.Slow(t)
			}
			flags := unevenShape + " " + brief + " --seed=7 --dtype=" + dtype
			shm := setup{nil, "shm"}.ranks(t, 3)
			_, want := shm.dump(t, flags)
			same := func(what string, c command) report.Record {
				r, got := c.dump(t, flags)
				equal(t, "having the same arrays "+what, slices.EqualFunc(got, want, dump.equals), true)
				return r
			}
			same("over mpi", setup{&mpich, "mpi"}.ranks(t, 3))
			for _, simd := range []string{"scalar", "avx2", "avx512", "neon"} {
				forced := shm.behind("env", "EPBENCH_SIMD="+simd)
				if simd == "scalar" || forced.run(t, small, brief).exitCode() != 2 { // refused where the CPU lacks them
					equal(t, "kernels", same("with "+simd, forced).System.SIMD, simd)
				}
			}
			_, other := shm.dump(t, flags, "--seed=8")
			equal(t, "sharing tokens or picks with another seed", slices.Equal(other[0].x, want[0].x) || slices.Equal(other[0].picks, want[0].picks), false)
		})
	}
}

func TestRoutingChangesEveryStep(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	var last dump
	for iters := range 4 {
		_, dumps := alone.dump(t, small, fmt.Sprint("--warmup=0 --verify=each --iters=", iters+1))
		equal(t, "sharing picks with the step before", slices.Equal(dumps[0].picks, last.picks), false)
		equal(t, "sharing tokens with the step before", slices.Equal(dumps[0].x, last.x), false)
		equal(t, "sharing picks with another rank", slices.Equal(dumps[0].picks, dumps[1].picks), false)
		last = dumps[0]
	}
}

// What follows is the documented arithmetic, written apart from both the kernels
// and the reference.

// roundTrip gives the values that an expert sees of a token.
func roundTrip(token []uint16, dtype string) (values []float32) {
	for _, bits := range token {
		values = append(values, fromBF16(bits))
	}
	if dtype == "bf16" {
		return values
	}
	if dtype == "mxfp8" || dtype == "nvfp4" {
		return roundTripBlocks(values, dtype)
	}
	for group := range slices.Chunk(values, 128) {
		amax := max(slices.Max(group), -slices.Min(group), 1e-4)
		scale := amax * (1.0 / 448)
		for i, x := range group {
			if dtype == "fp8" {
				group[i] = e4m3(x*(448/amax)) * scale
			} else {
				power := float32(math.Exp2(math.Ceil(math.Log2(float64(scale)))))
				group[i] = e4m3(x/power) * power
			}
		}
	}
	return values
}

func roundTripBlocks(values []float32, dtype string) []float32 {
	for block := range slices.Chunk(values, map[string]int{"mxfp8": 32, "nvfp4": 16}[dtype]) {
		amax := max(slices.Max(block), -slices.Min(block))
		for i, x := range block {
			if dtype == "mxfp8" {
				scale := float32(math.Exp2(math.Floor(math.Log2(float64(amax))) - 8))
				block[i] = e4m3(x/scale) * scale
			} else {
				scale := e4m3(max(amax/6, 1.0/64))
				block[i] = e2m1(x*(1/scale)) * scale
			}
		}
	}
	return values
}

func e2m1(x float32) float32 {
	_, exponent := math.Frexp(float64(x))
	unit := math.Ldexp(1, max(exponent-2, -1))
	return float32(max(-6, min(6, math.RoundToEven(float64(x)/unit)*unit)))
}

func e4m3(x float32) float32 {
	_, exponent := math.Frexp(float64(x))
	unit := math.Ldexp(1, max(exponent-4, -9))
	return float32(max(-448, min(448, math.RoundToEven(float64(x)/unit)*unit)))
}

func combine(values []float32, picks []int32, weights []float32) (token []uint16) {
	for _, value := range values {
		var sum float32
		for k, expert := range picks {
			if expert != -1 {
				y := fromBF16(toBF16(value * (1 + float32(expert%61)/64)))
				// The product is exact in a float64, so this rounds once, as fma does.
				sum, _ = new(big.Float).SetPrec(24).Add(big.NewFloat(float64(y)*float64(weights[k])), big.NewFloat(float64(sum))).Float32()
			}
		}
		token = append(token, toBF16(sum))
	}
	return token
}

func fromBF16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }

func toBF16(x float32) uint16 {
	bits := math.Float32bits(x)
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}
