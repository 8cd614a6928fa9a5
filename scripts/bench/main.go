// Bench holds epbench to its speed and memory targets. `make bench` runs it.
//
// Each speed is a ratio to a bare MPI_Alltoallv of the same bytes that was
// timed just before, so that a noisy machine slows both sides alike.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"slices"
	"text/tabwriter"

	"epbench/internal/figures"
	"epbench/internal/quantile"
	"epbench/report"
)

const (
	rounds                      = 9
	tokens, hidden, topK, steps = "128", "7168", "8", "300"
)

// A target is a figure and the most that it may be.
type target struct {
	name, detail string
	value, most  float64
}

// unbounded marks a figure that is shown but not judged.
var unbounded = math.Inf(1)

// groups can be named as arguments, to run only those.
var groups = []struct {
	name    string
	measure func() []target
}{
	{"speed", speedTargets},
	{"launch", launchTargets},
	{"python", pythonTargets},
	{"control", controlTargets},
	{"selftest", selftestTargets},
	{"elastic", elasticTargets},
	{"trace", traceTargets},
	{"maps", mapTargets},
	{"payloads", payloadTargets},
	{"pairs", pairsTargets},
	{"blame", blameTargets},
	{"suspects", suspectTargets},
	{"stalls", stallTargets},
	{"compare", compareTargets},
	{"alarms", alarmTargets},
	{"gate", gateTargets},
	{"scale", scaleTargets},
}

func main() {
	log.SetFlags(0)
	measured, missed := false, false
	for _, group := range groups {
		if len(os.Args) > 1 && !slices.Contains(os.Args[1:], group.name) {
			continue
		}
		fmt.Printf("\n# %s\n", group.name)
		targets := group.measure()
		printTargets(targets)
		measured = true
		missed = missed || slices.ContainsFunc(targets, target.missed)
	}
	if !measured {
		log.Fatalf("no group of targets is called %q", os.Args[1:])
	}
	if missed {
		log.Fatal("a target was MISSED")
	}
}

// missed is also true of a figure that is not a number, which no comparison would catch.
func (t target) missed() bool { return t.value > t.most || math.IsNaN(t.value) }

func printTargets(targets []target) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "figure\tmeasured\tat most\t\t")
	for _, t := range targets {
		verdict := "ok"
		switch {
		case t.most == unbounded:
			verdict = "not judged"
		case t.missed():
			verdict = "MISSED"
		}
		fmt.Fprintf(table, "%s\t%.3g\t%g\t%s\t%s\n", t.name, t.value, t.most, verdict, t.detail)
	}
	if err := table.Flush(); err != nil {
		log.Fatal(err)
	}
}

func epbench(flags ...string) (r report.Record) {
	shape := []string{"./epbench", "--format=json", "--device=cpu", "--tokens=" + tokens, "--hidden=" + hidden, "--topk=" + topK, "--experts-per-rank=36"}
	r = decodeRecord(mpirun(append(shape, flags...)...))
	// The targets are ratios and medians, so one disturbed launch need not end them all.
	if len(r.Degraded) == 1 && figures.Contended(&r) {
		log.Printf("warning: %v: %s", flags, r.Degraded[0])
		r.Degraded = nil
	}
	if len(r.Degraded) > 0 || r.Verified.Checked == 0 {
		log.Fatalf("%v gave no figure to trust: %v", flags, r.Degraded)
	}
	return r
}

func decodeRecord(output []byte) (r report.Record) {
	if err := json.Unmarshal(output, &r); err != nil {
		log.Fatal("read a record: ", err)
	}
	return r
}

func mpirun(argv ...string) []byte {
	return outputOf(append([]string{"mpirun.openmpi", "--allow-run-as-root", "-np", "2"}, argv...)...)
}

func outputOf(argv ...string) []byte {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		log.Fatalf("%v: %v", argv, err)
	}
	return output
}

// median leans high, so that an even count cannot help a figure under its limit.
var median = quantile.UpperMedian[float64]
