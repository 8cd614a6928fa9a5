package systest

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"epbench/internal/testenv"
	"epbench/report"
)

// withPython gives a command an interpreter, the stand-ins that the settings ask for, and the settings.
func (c command) withPython(python string, settings ...string) command {
	c.env = slices.Concat(c.env, []string{"EPBENCH_PYTHON=" + python, "PYTHONPATH=" + testenv.PythonFakes()}, settings)
	c.deadline = 4 * patience
	return c
}

// warmly is withPython for the tests that are not about starting or ending Python.
func (c command) warmly(t *testing.T, settings ...string) command {
	t.Helper()
	return c.withPython(testenv.WarmPython(t), settings...)
}

func TestTorchGivesTheBuiltinEnginesBits(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"--protocol=ll --dtype=fp8", "--protocol=ht --dtype=fp8-pow2"} {
		var dumps []string
		var records []report.Record
		for _, engine := range []string{"builtin", "torch"} {
			dumps = append(dumps, t.TempDir())
			shape := "--num-processes=3 --tokens-by-rank=9,0,20 --hidden=1153 --topk=4 --experts=10 --drop=0.2"
			records = append(records, only(t, alone.warmly(t).measure(t, shape, brief, flags, "--engine="+engine, "--dump="+dumps[len(dumps)-1])))
		}
		builtin, torch := records[0], records[1]
		checkFigures(t, torch)
		equal(t, "engine", torch.Config.Engine+" "+torch.System.Engine.Name+" "+torch.Config.Transport, "torch torch gloo")
		equal(t, "clock", torch.System.Engine.Clock, "host")
		equal(t, "emulated", torch.System.Emulated, false)
		matches(t, torch.System.Engine.Version, `^2\.13\.`)
		equal(t, "bytes", *torch.Bytes, *builtin.Bytes)
		equal(t, "rows received", torch.Ranks[1].ReceivedRows, builtin.Ranks[1].ReceivedRows)
		if torch.Verified.Rule == "bounded" { // this processor does not fuse
			continue
		}
		equal(t, "verified", torch.Verified, builtin.Verified)
		for _, file := range []string{"rank0/combined.npy", "rank2/combined.npy", "rank1/recv_count.npy"} {
			if want := readText(dumps[0], file); want == "" || readText(dumps[1], file) != want {
				t.Errorf("%s: %s differs", flags, file)
			}
		}
	}
}

func TestTorchInEachMode(t *testing.T) {
	t.Parallel()
	c := alone.warmly(t)
	for _, r := range c.measure(t, small, brief, "--engine=torch --mode=dispatch,combine,control --rounds=2 --cache=cold") {
		equal(t, r.Mode+": having checked", r.Verified.Checked > 0, true)
	}
	delayed := only(t, c.measure(t, small, brief, "--engine=torch --verify=each --inject=delay:1:50ms"))
	if got := delayed.DispatchMicros.Min; got < 50_000 {
		t.Errorf("a dispatch with a delay of 50 ms took %v us", got)
	}
	matches(t, c.run(t, small, brief, "--engine=torch --mode=combine --inject=corrupt:1").wantExit(1).complaint(), `rank 1 .*combine: token 4,`)
}

// Without AVX2, torch rounds the product and then the sum. This shape has enough elements for that to show in BF16.
func TestTorchThatDoesNotFuseIsBoundedAndNotWrong(t *testing.T) {
	t.Parallel()
	c := alone.withPython(testenv.Python(t), "ATEN_CPU_CAPABILITY=default")
	r := only(t, c.measure(t, "--engine=torch --num-processes=1 --tokens=128 --hidden=7168 --topk=8 --warmup=0 --iters=2"))
	if runtime.GOARCH == "amd64" {
		equal(t, "rule", r.Verified.Rule, "bounded")
	}
}

func TestTorchUnderEachLauncher(t *testing.T) {
	t.Parallel()
	underBothMPIs(t, func(t *testing.T, m testenv.MPI) {
		r := only(t, mpirun(t, m, 2).onHosts(t, "a", "b").withPython(testenv.Python(t)).measure(t, small, brief, "--engine=torch"))
		equal(t, "world", fmt.Sprint(r.World.Ranks, r.World.Nodes), "2 2")
	})
	// These nodes have networks of their own, so the ranks must find an address for the store and for gloo.
	parallel(t, "srun", func(t *testing.T) {
		c := srun(t, "", "-N2").withPython(testenv.Python(t))
		r := only(t, c.measure(t, "--engine=torch --device=cpu"))
		equal(t, "hosts", r.Ranks[0].Host+r.Ranks[1].Host, "n1n2")
		equal(t, "between nodes", r.System.BetweenNodes, "gloo")
	})
}

func TestFaultyCollectivesAreWrong(t *testing.T) {
	t.Parallel()
	const dispatch, combine = `dispatch: token \d+ of rank \d, expert \d+, channel `, `combine: token \d+, `
	// With every expert picked in every step, nothing but their content tells one step's rows from another's.
	const sameRoutings = "--topk=4 --experts=4"
	for _, test := range []struct{ fault, flags, want string }{
		{"flip-dispatch", "", dispatch + "6: got"},
		{"flip-dispatch", "--protocol=ht", dispatch + "6: got"},
		{"flip-combine", "--topk=1", combine + ".*channel 3: got"},
		{"lose-dispatch", "", dispatch + "0 and all after it: the row did not arrive"},
		{"lose-combine", "--protocol=ht", combine},
		{"swap-dispatch", "", dispatch},
		{"swap-combine", "", combine},
		{"stale-dispatch", sameRoutings, dispatch},
		{"stale-combine", sameRoutings, combine},
	} {
		parallel(t, test.fault+test.flags, func(t *testing.T) {
			j := alone.warmly(t, "FAKE_TORCH_FAULT="+test.fault).run(t, small, brief, "--engine=torch", test.flags).wantExit(1)
			equal(t, "status", only(t, j.records()).Status, report.StatusWrong)
			matches(t, j.complaint(), `rank 1 \(.*\): wrong data in `+test.want)
		})
	}
}

func TestFaultsOfPythonNameTheRankAndTheCause(t *testing.T) {
	t.Parallel()
	const timeout = 5 * time.Second
	for _, test := range []struct {
		fault, want, stderr string
		python              func(testing.TB) string
	}{
		{"raise", `epbench/adapters/torch.py:\d+: OSError: a planted exception`, `(?s)Traceback.*in interrupt`, testenv.WarmPython},
		{"hang", `its Python process hangs in interrupt \(.*fake_faults.py:\d+\), and the timeout is 5s`, `line \d+ in send_back`, testenv.WarmPython},
		{"stop", `its Python process stopped responding`, ``, testenv.WarmPython},
		{"crash", `its Python process was killed by SIGSEGV`, `line \d+ in send_back`, testenv.Python},
	} {
		parallel(t, test.fault, func(t *testing.T) {
			c := alone.withPython(test.python(t), "FAKE_TORCH_FAULT="+test.fault+"-combine")
			j := c.run(t, small, brief, "--engine=torch", "--timeout="+timeout.String()).wantExit(1)
			matches(t, j.complaint(), `rank 1 \([^)]*\): `+test.want)
			matches(t, strings.Join(only(t, j.records()).Stderr, "\n"), test.stderr)
			j.wantNothingLeft()
		})
	}
}

// pythonScript is a program for --python that runs some shell first, and then the interpreter as its child.
func pythonScript(t *testing.T, shell, python string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "python")
	check(t, os.WriteFile(path, fmt.Appendf(nil, "#!/bin/sh\n%s\n%s \"$@\"\n", shell, python), 0o755))
	return path
}

func TestPythonThatCannotStart(t *testing.T) {
	t.Parallel()
	python := testenv.Python(t)
	for program, want := range map[string]string{
		"/nonexistent/python":              `--engine=torch needs Python: .*no such file.*--python`,
		pythonScript(t, "", python+" -S"):  `cannot import torch \(.*No module named 'torch'\); install the package torch`,
		pythonScript(t, "exit 7", "false"): `exited with status 7`,
	} {
		c := alone.withPython(program)
		matches(t, c.run(t, small, brief, "--engine=torch").wantExit(1).complaint(), `ranks? [-01]+ \([^)]*\): .*`+want)
		c.measure(t, small, brief)
	}
}

func TestASlowImportIsNoHang(t *testing.T) {
	t.Parallel()
	// The job itself allows a rank 10 s to start.
	slow := pythonScript(t, "sleep 12", testenv.WarmPython(t))
	alone.withPython(slow).measure(t, small, brief, "--engine=torch --timeout=5")
}

func TestPythonDiesWithItsRank(t *testing.T) {
	t.Parallel()
	c := alone.withPython(pythonScript(t, "", testenv.Python(t)))
	j := c.run(t, small, brief, "--engine=torch --num-processes=1 --inject=kill:0").wantExit(1)
	matches(t, j.complaint(), `rank 0 .*SIGKILL`)
	j.wantNothingLeft()
}
