package systest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"codeberg.org/sbinet/npyio/npy"

	"epbench/internal/testenv"
)

func TestSkewedRoutingsAreVerifiedAndWeighed(t *testing.T) {
	if testing.Short() {
		t.Skip("measures ten cases")
	}
	t.Parallel()
	want := map[string]float64{"hot:1": 2, "zipf:1": 2.014, "local": 1, "remote": 1, "grouped": 1}
	records := alone.measure(t, "--num-processes=3 --tokens=1000 --hidden=8 --topk=2 --experts=12 --warmup=0 --iters=8",
		"--protocol=ll,ht --routing=hot:1,zipf:1,local,remote,grouped")
	equal(t, "records", len(records), 2*len(want))
	for _, r := range records {
		routing := r.Config.Routing
		near(t, routing+"'s imbalance", r.Imbalance, want[routing], 0.07)
		equal(t, routing+" stays on its rank", r.Bytes.OffRank == 0, routing == "local")
		if routing == "hot:1" {
			near(t, "the hot rank's rows", r.Ranks[1].ReceivedRows, 4000, 0.05)
		}
	}
}

// Each rank is hot in half of the layers, and the extra steps see only one half.
func TestARankThatIsHotInSomeLayersIsNotLate(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	var ids [1][24][4]int16
	for layer := range ids[0] {
		for pick := range ids[0][layer] {
			ids[0][layer][pick] = int16(layer/12*4 + pick)
		}
	}
	path := saveTrace(t, t.TempDir(), ids)
	r := only(t, alone.measure(t, "--routing=trace:"+path, "--experts=8 --tokens=256 --warmup=0 --iters=24 --verify=off --protocol=ht"))
	equal(t, "the imbalance", r.Imbalance, 2)
	equal(t, "the blame", r.Diagnosis.Blame, nil)
}

func saveTrace(t *testing.T, folder string, ids any) (path string) {
	t.Helper()
	var encoded bytes.Buffer
	check(t, npy.Write(&encoded, ids))
	path = filepath.Join(folder, "trace.npy")
	check(t, os.WriteFile(path, encoded.Bytes(), 0o600))
	return path
}

// Task 0 alone starts in the folder that has the files.
func TestOnlyTask0ReadsTheFiles(t *testing.T) {
	if testing.Short() {
		t.Skip("starts MPI")
	}
	t.Parallel()
	const tokens, layers, topK = 50, 4, 2
	var ids [tokens][layers][topK]int16
	for token := range ids {
		for layer := 1; layer < layers; layer++ {
			ids[token][layer] = [topK]int16{int16(token), int16(tokens + layer)}
		}
	}
	folder := t.TempDir()
	saveTrace(t, folder, ids)
	check(t, os.WriteFile(filepath.Join(folder, "config.json"), []byte(`{"hidden_size": 40, "num_experts": 64, "num_experts_per_tok": 2}`), 0o600))

	underBothMPIs(t, func(t *testing.T, m testenv.MPI) {
		dumped := t.TempDir()
		c := mpirun(t, m, 2).behind("sh", "-c", `if [ "${PMI_RANK:-$OMPI_COMM_WORLD_RANK}" = 0 ]; then cd "$0"; fi; exec "$@"`, folder)
		r := only(t, c.measure(t, "--model=config.json --routing=trace:trace.npy --num-processes=2 --tokens-by-rank=3,2,0,4",
			"--warmup=0 --iters=9 --protocol=ht --dump="+dumped))
		equal(t, "the shape", fmt.Sprint(r.Config.Hidden, r.Config.TopK, r.Config.Experts), "40 2 64")
		// After the checked step 0, step n takes layer 1 + n%3 of batch n/3.
		var rows [4]float64
		for step := 1; step <= 9; step++ {
			for _, token := range ids[step/3*9:][:9] {
				for _, expert := range token[1+step%3] {
					rows[expert/16]++
				}
			}
		}
		for rank := range rows {
			equal(t, fmt.Sprint("rank ", rank, "'s rows"), r.Ranks[rank].ReceivedRows, rows[rank]/9)
		}
		var last []int32
		for rank, count := range r.Config.TokensByRank {
			last = append(last, readArray[int32](t, filepath.Join(dumped, fmt.Sprint("rank", rank)), "topk_idx", "<i4", count, topK)...)
		}
		for token, picks := range slices.Collect(slices.Chunk(last, topK)) {
			equal(t, "a token's picks", [topK]int32(picks), [topK]int32{last[0] + int32(token), last[1]})
		}
	})
}
