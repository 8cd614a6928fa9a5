package systest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"epbench/internal/testenv"
)

func saveJSON(t *testing.T, key string, value any) (path string) {
	t.Helper()
	text, err := json.Marshal(map[string]any{key: value})
	check(t, err)
	path = filepath.Join(t.TempDir(), key+".json")
	check(t, os.WriteFile(path, text, 0o600))
	return path
}

// The imbalance without the map is what a run with no map measures, masks and drops included.
func TestRecordedLoadRunsOnRedundantSlots(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	counts := make([][256]float64, 3)
	for expert := range 256 {
		counts[1][expert] = 1e6 / float64(1+expert)
		counts[2][expert] = 1e6 / float64(256-expert)
	}
	flags := "--num-processes=4 --tokens=512 --hidden=8 --topk=8 --warmup=1 --iters=5 --drop=0.1 --routing=trace:" +
		saveJSON(t, "logical_count", counts)
	for _, mask := range []string{"", "--mask=2"} {
		plain := only(t, alone.measure(t, flags, mask))
		mapped := only(t, alone.measure(t, flags, mask, "--expert-map=balanced --redundant-experts=32"))
		equal(t, "the experts", fmt.Sprint(mapped.Config.Experts, mapped.Config.RedundantExperts), "256 32")
		equal(t, "the imbalance without the map", mapped.ImbalanceWithoutMap, plain.Imbalance)
		equal(t, "being skewed with no map", plain.Imbalance > 1.9, true)
		near(t, "the imbalance", mapped.Imbalance, 1, 0.05)
	}
}

func TestAMapKeepsGroupsOnTheirNodes(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	records := onTwoNodes(t).measure(t, "--routing=grouped:4:1 --experts=16 --topk=4 --tokens=64 --hidden=8 --protocol=ht", brief,
		"--redundant-experts=4 --expert-map=balanced,balanced:global")
	kept, spread := records[0], records[1]
	equal(t, "the groups kept", fmt.Sprint(kept.Config.ExpertMapGroups, spread.Config.ExpertMapGroups), "4 0")
	equal(t, "the bytes of one row for each token", kept.Bytes.ByNode, 64*pickBytes(kept))
	equal(t, "sending to more nodes without regard to groups", spread.Bytes.ByNode > 1.5*kept.Bytes.ByNode, true)
}

func TestAForwardPassSumsItsLayers(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := only(t, alone.measure(t, "--model=deepseek-r1 --hidden=8 --tokens=2", brief))
	near(t, "58 drawn layers", r.ForwardMicros, 58*r.StepMicros.Mean, 0.001)

	// The trace's rows are of the routed layers 0, 1, 1. After a checked step and one of
	// warm-up, the timed steps thus take 1, 0, 1, 1, 0.
	model := saveJSON(t, "text_config", map[string]int{"num_experts": 4, "n_layers": 3, "n_dense_layers": 1})
	trace := saveJSON(t, "logical_count", [][3][4]int{{{}, {1, 1, 1, 1}, {9, 9, 1, 1}}, {{}, {}, {1, 1, 9, 9}}})
	r = only(t, alone.measure(t, "--hidden=8 --topk=2 --tokens=2 --warmup=1 --iters=5 --model="+model, "--routing=trace:"+trace))
	steps := r.Samples
	near(t, "two traced layers", r.ForwardMicros, (steps[0]+steps[2]+steps[3])/3+(steps[1]+steps[4])/2, 0.002)
}

func TestPrequantisedPayloads(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, c := range map[string]command{"cpu": alone, "cuda": onTwoGPUs(t), "mpi": mpirun(t, mpich, 2)} {
		const flags = "--dtype=mxfp8,nvfp4 --tokens=3 --hidden=1191 --topk=2"
		records := c.measure(t, flags, brief, "--protocol=ll,ht --mode=dispatch")
		for i, rowBytes := range []float64{1191 + 38 + 16, 1191 + 38 + 16, 596 + 75 + 16, 596 + 75 + 16} {
			equal(t, name+": logical bytes", records[i].Bytes.Logical, 6*rowBytes)
			equal(t, name+": saying that quantising was not timed", records[i].System.Prequantised, true)
		}
		corrupted := c.run(t, flags, brief, "--inject=corrupt:1").wantExit(1).records()
		equal(t, name+": the statuses", corrupted[0].Status+" "+corrupted[1].Status, "wrong wrong")
	}
}
