package systest

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

// To refresh the output in the guides, run this on an idle machine:
//
//	scripts/offline.sh go test ./internal/systest -run TestGuides -update
func TestGuides(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, build := range map[string]func(*testing.T) guide{
		"qualify-a-cluster": qualifyACluster,
		"compare-libraries": compareLibraries,
		"try-a-setting":     tryASetting,
		"size-a-deployment": sizeADeployment,
		"nightly-gate":      nightlyGate,
	} {
		t.Run(name, func(t *testing.T) {
			if !*updateGuides { // Quoted figures need the machine to themselves.
				t.Parallel()
			}
			build(t).check(t, name)
		})
	}
}

const (
	tinySteps     = "EPBENCH_HIDDEN=200 EPBENCH_WARMUP=0 EPBENCH_ITERS=5"
	verdictTitles = `^# verdict .*`
	verdictRow    = `step_us\.p50 +e2e tokens`
)

func qualifyACluster(*testing.T) guide {
	return guide{
		steps: []guideStep{
			{env: "SBATCH_GPUS_PER_NODE=0", shrink: tinySteps + " EPBENCH_TOKENS=4 EPBENCH_SIZES=8", exit: 3},
			{
				quote: []string{`^# epbench: .*`, `^ +job \d+ on .*`, `^ +SUSPECT: `, `^\| ?[\w-]+`},
				claim: `drain n2\n(?s:.*)--exclude=n2\n`,
			},
			{quote: []string{`.+`}, claim: `\nn2 drained`},
		},
		after: func(t *testing.T, folder string) {
			equal(t, "the drain list", readText(folder, "qualify-1", "drain.txt"), "n2\n")
		},
	}
}

func compareLibraries(t *testing.T) guide {
	return guide{
		steps: []guideStep{
			{
				env:   fmt.Sprintf("EPBENCH_PYTHON=%q", testenv.Python(t)),
				quote: []string{`^# engine +runs.*`, `^(builtin|torch|deepep) .*`},
				claim: `torch +yes`,
			},
			{
				env:    fmt.Sprintf("EPBENCH_PYTHON=%q", testenv.WarmPython(t)),
				shrink: tinySteps + " EPBENCH_REPEAT=1",
				quote:  []string{`^# Median step.*`, `^# case .*`, `^# e2e tokens.*`, `^# \w+, protocol ll: the clock.*`},
			},
			{
				quote: []string{verdictTitles, verdictRow, `^# engine=builtin against torch:`},
				claim: `\nfaster .*\nfaster .*\n.*builtin wins`,
			},
		},
	}
}

func tryASetting(*testing.T) guide {
	return guide{
		steps: []guideStep{
			{quote: []string{`^--.*`, `^\d+ cases.*`}},
			{shrink: tinySteps + " EPBENCH_REPEAT=1"},
			{
				quote: []string{verdictTitles, verdictRow, `^# differs: UCX.*`, `^# env.UCX_TLS=unset against tcp:`},
				claim: `\nfaster .*\nfaster `,
			},
			{},
		},
	}
}

func sizeADeployment(*testing.T) guide {
	return guide{
		steps: []guideStep{
			{
				shrink: tinySteps,
				quote:  []string{`^# +step +step .*`, `^# +mode .*`, `^ +e2e +\d+ `, `^# forward pass.*`},
			},
			{
				shrink: "EPBENCH_WARMUP=0 EPBENCH_NO_DIAGNOSIS=true",
				quote:  []string{`^# expert map.*`, `^# load imbalance.*`},
				claim:  `(?s)imbalance 2\..*imbalance 1\.0.*imbalance 1\.0`,
			},
			{shrink: tinySteps},
		},
		after: func(t *testing.T, folder string) {
			matches(t, readText(folder, "sizes.md"), `58 MoE layers: .*ranks=1\b.*\n.*58 MoE layers: .*ranks=2\b`)
		},
	}
}

// Noise must neither fail the second night nor hide the third's delay. So the
// second has a huge threshold, and the third is judged by its fastest step.
func nightlyGate(*testing.T) guide {
	const night = tinySteps + " EPBENCH_REPEAT=1"
	return guide{
		steps: []guideStep{
			{shrink: night},
			{},
			{shrink: night + " EPBENCH_THRESHOLD=1000000%"},
			{
				shrink: night + " EPBENCH_METRIC=min",
				exit:   3,
				quote:  []string{verdictTitles, `^slower `, `^missing `, `^# differs: inject.*`, `^# FAIL.*`},
			},
			{},
			{quote: []string{`^(tokens|run|\d{8}-)[\d .NaN-]*$`}},
		},
		after: checkNights,
	}
}

func checkNights(t *testing.T, folder string) {
	results := filepath.Join(folder, "results")
	nights, _ := filepath.Glob(filepath.Join(results, "nights", "*"))
	if len(nights) != 3 {
		t.Fatalf("the nights are %q", nights)
	}
	pinned, _ := filepath.Glob(filepath.Join(results, "baseline", "*"))
	equal(t, "the baseline", readText(only(t, pinned)), readText(nights[0]))
	for i, night := range nights {
		r := storedIn(t, night)[0]
		equal(t, "the job", fmt.Sprint(r.World.SlurmJob, " on ", r.World.Nodes), fmt.Sprint(i+1, " on 2"))
		equal(t, "the file", filepath.Base(night), r.Run+".jsonl")
		junit := readText(results, "reports", r.Run+".xml")
		equal(t, "its cases", strings.Count(junit, "<testcase "), 2)
		equal(t, "its failures", strings.Count(junit, "<failure "), []int{0, 0, 2}[i])
	}
	for _, verdict := range []string{"slower", "missing"} {
		equal(t, "the page saying "+verdict, strings.Contains(readText(results, "latest.html"), "1 "+verdict), true)
	}
	matches(t, readText(results, "epbench.prom"), `(?m)^epbench_compare_failed 1$`)
}
