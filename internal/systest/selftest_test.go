package systest

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"epbench/internal/selftest"
	"epbench/internal/testenv"
)

var selftestGroups = []string{"connection", "dispatch", "combine", "masking", "end-to-end", "regressions"}

// results passes over other lines, as records does.
func (j *job) results() (results []selftest.Result) {
	j.t.Helper()
	for line := range strings.Lines(j.stdout()) {
		if strings.HasPrefix(line, "{") && strings.HasSuffix(line, "\n") {
			var r selftest.Result
			check(j.t, json.Unmarshal([]byte(line), &r))
			results = append(results, r)
		}
	}
	return results
}

func statusesOf(results []selftest.Result) string {
	var statuses []string
	for _, r := range results {
		statuses = append(statuses, r.Status)
	}
	return strings.Join(statuses, " ")
}

// passSelftest wants every check to pass, but for skips whose reason matches.
func (c command) passSelftest(t *testing.T, reasons string, flags ...string) (passed []selftest.Result) {
	t.Helper()
	c.deadline = 5 * time.Minute
	j := c.run(t, append([]string{"selftest"}, flags...)...).wantExit(0)
	for _, r := range j.results() {
		if r.Status == selftest.Skipped {
			matches(t, r.Reason, reasons)
			continue
		}
		equal(t, r.Name, r.Status+r.Error, selftest.Passed)
		equal(t, r.Name+" having checked data", r.Verified.Checked > 0, true)
		passed = append(passed, r)
	}
	return passed
}

func TestSelftestPassesOnASoundMachine(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	var groups []string
	for _, r := range alone.passSelftest(t, "needs a GPU|needs --use-etcd", "--num-processes=3 --device=cpu") {
		equal(t, "ranks", r.Ranks, 3)
		groups = append(groups, r.Group)
	}
	equal(t, "the groups that ran", fmt.Sprint(slices.Compact(groups)), fmt.Sprint(selftestGroups))
}

func TestSelftestOnOtherClusters(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const none = "^$"
	for _, c := range []struct {
		name         string
		start        func(*testing.T) command
		flags, skips string
		want         string // the device and transport of each check that passed
	}{
		{"GPUs", func(t *testing.T) command { return onTwoGPUs(t) }, "--run=disconnect|combine/ht|at-once", none,
			"cuda shm, cpu shm, cuda shm, cuda shm"},
		{"nccl", func(t *testing.T) command { return onTwoGPUs(t) }, "--transport=nccl --run=disconnect|set-query|dead-peer", "needs --device=cuda|cannot survive the loss of a rank",
			"cuda nccl, cuda nccl"},
		{"mpi", func(t *testing.T) command { return mpirun(t, mpich, 2) }, "--transport=mpi --run=^connection|set-query-clear/host", "no control plane|cannot survive the loss of a rank",
			"cpu mpi, cpu mpi, cpu mpi"},
		{"two nodes", func(t *testing.T) command { return onTwoNodes(t) }, "--num-processes=2 --run=barrier$|dead-rank-0/host|leftover|at-once", none,
			"cpu shm+nixl, cpu shm+nixl, cpu shm+nixl, cpu shm+nixl"},
		{"slurm", func(t *testing.T) command {
			return srun(t, "", "-N2 --gpus-per-node=2", "EPBENCH_NIXL_LIB="+testenv.NIXL(t))
		}, "--run=connection/connect|dead-rank-0", none,
			"cuda shm+nixl, cpu shm+nixl, cuda shm+nixl"},
		{"one rank", func(*testing.T) command { return alone }, "--num-processes=1 --run=^connection|masking.*host|combine/one-expert/host", "needs 2 ranks",
			"cpu shm"},
	} {
		parallel(t, c.name, func(t *testing.T) {
			var got []string
			for _, r := range c.start(t).passSelftest(t, c.skips, c.flags) {
				got = append(got, r.Device+" "+r.Transport)
			}
			equal(t, "what passed", strings.Join(got, ", "), c.want)
		})
	}
}

func TestSelftestLeavesEtcdClean(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	equal(t, "checks passed", len(s.serving(alone).passSelftest(t, "^$", overEtcd, "--run=etcd|at-once|recreate")), 3)
	s.wantUsedAndClean()
}

func TestAPlantedFaultTurnsEachGroupRed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, group := range selftestGroups {
		parallel(t, group, func(t *testing.T) {
			names := "--run=^" + group + "/[^/]*(/host)?$"
			if group == "masking" { // but for two checks that plant a fault of their own
				names = "--run=^masking/[^s/][^/]*/host|set-query-clear/host"
			}
			j := alone.run(t, "selftest --inject=corrupt:0", names).wantExit(1)
			for _, r := range j.results() {
				if r.Status != selftest.Skipped {
					matches(t, r.Name+" "+r.Status+": "+r.Error, `failed: .*wrong data`)
				}
			}
			matches(t, j.complaint(), `^\d+ of \d+ checks failed; the first is `+group)
		})
	}
}

// The loader's error stands in for a library's. Every rank prints one, and only the last two matter.
func TestSelftestHearsAComplaintOfAnyRank(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	c := mpirun(t, mpich, 5).withEach("LD_PRELOAD", "/absent", "/absent", "/absent", "/absent", "/dereg")
	j := c.run(t, "selftest --device=cpu --num-processes=2 --run=registration-cache").wantExit(1)
	matches(t, only(t, j.results()).Error, `a library complained: .* rank [89]\] .*/dereg`)
}

// junit is what a CI server reads of a report.
type junit struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Cases    []struct {
		Name    string  `xml:"name,attr"`
		Failure *string `xml:"failure"`
		Skipped *struct {
			Reason string `xml:"message,attr"`
		} `xml:"skipped"`
	} `xml:"testsuite>testcase"`
}

func (j *job) junit(name string) (report junit) {
	j.t.Helper()
	check(j.t, xml.Unmarshal([]byte(readText(j.dir, name)), &report))
	return report
}

// hangUntilKilled starts with a check that passes, and then one that lasts seconds.
func hangUntilKilled(t *testing.T) (j *job, rank0 int) {
	t.Helper()
	testenv.Slow(t)
	t.Parallel()
	j = alone.start(t, "selftest --device=cpu --num-processes=3 --run=connection/barrier|silent-peer|back-to-back --output=out.xml")
	j.until("the second check's rank 0", func() bool {
		if len(j.results()) == 0 {
			return false
		}
		running := j.processes()
		i := slices.IndexFunc(running, func(p process) bool { return p.rank == 0 })
		if i >= 0 {
			rank0 = running[i].pid
		}
		return i >= 0
	})
	return j, rank0
}

func TestOneCrashFailsOneCheck(t *testing.T) {
	j, rank0 := hangUntilKilled(t)
	check(t, syscall.Kill(rank0, syscall.SIGKILL))
	equal(t, "the results", statusesOf(j.wantExit(1).results()), "ok failed skipped ok")
	report := j.junit("out.xml")
	equal(t, "tests and failures", [2]int{report.Tests, report.Failures}, [2]int{4, 1})
	matches(t, *report.Cases[1].Failure, "rank 2 stopped responding, but the masked ranks are .0 2.|did not continue")
	matches(t, report.Cases[2].Skipped.Reason, "needs a GPU")
}

func TestASelftestCutShortLeavesNoGreenReport(t *testing.T) {
	j, _ := hangUntilKilled(t)
	check(t, j.cmd.Process.Signal(syscall.SIGKILL))
	report := j.wait().junit("out.xml")
	equal(t, "tests and failures", [2]int{report.Tests, report.Failures}, [2]int{4, 3})
}

func TestChecksAfterABrokenJobAreSkipped(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	j := mpirun(t, mpich, 2).run(t, "selftest --transport=mpi --inject=hang:1 --timeout=3 --run=dispatch/fp8.*/host")
	equal(t, "having failed", j.exitCode() != 0, true)
	equal(t, "the results", statusesOf(j.results()), "failed skipped")
}
