package systest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"epbench/internal/backends"
	"epbench/internal/testenv"
	"epbench/report"
)

// libraryPath has Mooncake's own Python files, and the stand-ins for its extension and for DeepEP.
func libraryPath(t *testing.T) string {
	t.Helper()
	fakes := testenv.PythonFakes()
	return "PYTHONPATH=" + strings.Join([]string{fakes, testenv.Built(t, "mooncake"), filepath.Join(fakes, "libraries")}, ":")
}

// withLibraries runs on emulated GPUs, with a release of the stand-in for DeepEP.
func withLibraries(t *testing.T, release string, settings ...string) command {
	t.Helper()
	settings = append(settings, libraryPath(t), "FAKE_TORCH_CUDA=1", "FAKE_DEEP_EP="+release)
	return alone.onGPUs(t, "CUDA_VISIBLE_DEVICES=0,1,2,3").warmly(t, settings...)
}

const (
	libraryShape = "--hidden=2048 --topk=3 --experts-per-rank=2 --drop=0.2 --warmup=1 --iters=2"
	twoRanks     = "--num-processes=2 --tokens-by-rank=5,2"
	threeRanks   = "--num-processes=3 --tokens-by-rank=5,0,9"
)

func TestLibrariesPassTheChecker(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ release, flags, want string }{
		{"v2", threeRanks + " --engine=deepep --mask=1", "deepep 2.1.0 (Buffer) exact"},
		{"v1", twoRanks + " --engine=deepep --dtype=fp8-pow2 --graph", "deepep 1.2.1 (Buffer) exact"},
		// From this many tokens on, DeepEP refuses its own default depth of queues.
		{"v1", "--num-processes=1 --tokens=512 --topk=1 --engine=deepep --dtype=bf16", "deepep 1.2.1 (Buffer) exact"},
		{"v2", twoRanks + " --engine=deepep --protocol=ht --engine-option=api=v1 --graph", "deepep 2.1.0 (Buffer) exact"},
		{"v2", threeRanks + " --engine=deepep --protocol=ht --verify=each", "deepep 2.1.0 (ElasticBuffer) bounded"},
		{"v2.5", twoRanks + " --engine=deepep --protocol=ht --dtype=bf16 --graph", "deepep 2.5.0 (EPBuffer) bounded"},
		{"uccl", twoRanks + " --engine=uccl-ep", "uccl-ep 0.1.1 exact"},
		{"uccl", twoRanks + " --engine=uccl-ep --protocol=ht --engine-option=num_sms=24", "uccl-ep 0.1.1 exact"},
		{"v2", threeRanks + " --engine=mooncake --dtype=bf16 --engine-option=allow_fallback=true", "mooncake-fallback 0.3.14 bounded"},
		{"v2", twoRanks + " --engine=mooncake --protocol=ht --engine-option=num_sms=8", "mooncake 0.3.14 (ElasticBuffer over nccl) bounded"},
	} {
		parallel(t, test.release+" "+test.flags, func(t *testing.T) {
			r := only(t, withLibraries(t, test.release).measure(t, libraryShape, test.flags))
			about := r.System.Engine
			equal(t, "library and rule", fmt.Sprint(about.Name, " ", about.Version, " ", r.Verified.Rule), test.want)
			equal(t, "having checked", r.Verified.Checked > 0, true)
			equal(t, "emulated", r.System.Emulated, true)
			reasons := strings.Join(r.Degraded, "\n")
			matches(t, reasons, "a stand-in took the place of the library")
			equal(t, "marked as a fallback", strings.Contains(reasons, "fell back"), about.Name == "mooncake-fallback")
		})
	}
}

func TestLibrariesThatMustNotBeTimed(t *testing.T) {
	t.Parallel()
	const allow = ".*--engine-option allow_fallback=true"
	for _, test := range []struct{ release, fault, flags, want string }{
		{"v2", "", "--engine=mooncake --dtype=bf16", "fell back to torch's collectives" + allow},
		{"v2", "", "--engine=mooncake --engine-option=allow_fallback=true", "only with --dtype=bf16"},
		{"uccl", "host-buffer", "--engine=uccl-ep", "RDMA buffer on the host" + allow},
		{"uccl", "", "--engine=deepep", "UCCL-EP's, which --engine=uccl-ep times"},
		{"v1", "", "--engine=uccl-ep", "DeepEP's own, which --engine=deepep times"},
		{"v1", "other-torch", "--engine=deepep", "undefined symbol.*install deep_ep, .*in a build for that Python and its torch"},
		{"v2.5", "", "--engine=deepep", "DeepEP 2.5.0 does not take --protocol=ll"},
		{"v1", "", "--engine=deepep --protocol=ht", "does not take 1 ranks; the nearest that it takes is 2"},
		{"v2", "", "--engine=deepep --experts-per-rank=1 --topk=1", "does not take --experts=1 on this GPU; the nearest that it takes is 2"},
		{"uccl", "", "--engine=uccl-ep --experts-per-rank=1849", "the nearest that it takes is 1848"},
		{"v2", "", "--engine=mooncake --protocol=ht --tokens-by-rank=4,0", "does not take a rank with no tokens"},
		{"v2", "flip", "--engine=deepep --protocol=ht", "wrong data in dispatch"},
	} {
		parallel(t, test.want, func(t *testing.T) {
			ranks := "--num-processes=1 --tokens=4 --topk=2"
			if strings.Contains(test.flags, "mooncake") { // which never falls back on one rank
				ranks = twoRanks
			}
			c := withLibraries(t, test.release, "FAKE_DEEP_EP_FAULT="+test.fault)
			matches(t, c.run(t, libraryShape, ranks, test.flags).wantExit(1).complaint(), test.want)
		})
	}
}

func TestTheNormalModeRefusesNodesOfFewerThanEightRanks(t *testing.T) {
	t.Parallel()
	for engine, release := range map[string]string{"deepep": "v1", "uccl-ep": "uccl"} {
		c := mpirun(t, mpich, 2).onHosts(t, "a", "b").onGPUs(t, "CUDA_VISIBLE_DEVICES=0")
		c = c.withPython(testenv.Python(t), libraryPath(t), "FAKE_TORCH_CUDA=1", "FAKE_DEEP_EP="+release)
		complaint := c.run(t, libraryShape, "--tokens=4 --protocol=ht --engine="+engine).wantExit(1).complaint()
		matches(t, complaint, "does not take ranks 0 and 1 on different nodes")
	}
}

func TestEachEngineGetsItsOwnOptions(t *testing.T) {
	t.Parallel()
	const flags = "--num-processes=1 --tokens=2 --topk=2 --engine=torch,deepep,builtin --engine-option=bounded=true"
	var got []string
	for _, r := range withLibraries(t, "v1").measure(t, libraryShape, flags) {
		got = append(got, fmt.Sprint(r.Config.EngineOptions, strings.Contains(fmt.Sprint(r.Case), "bounded")))
	}
	equal(t, "the options, and whether the case's flags have them", strings.Join(got, ", "), "[] false, [bounded=true] true, [] false")
}

// No interpreter is there to be started.
func TestShapesThatALibraryDoesNotTake(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	c := onTwoGPUs(t, "EPBENCH_PYTHON=/nonexistent")
	for flags, want := range map[string]string{
		"--engine=deepep --hidden=3584":                    "--hidden=3584; the nearest that it takes is 4096",
		"--engine=deepep --topk=12":                        "--topk=12; the nearest that it takes is 11",
		"--engine=deepep --num-processes=10":               "10 ranks; the nearest that it takes is 8",
		"--engine=uccl-ep --hidden=3072":                   "--hidden=3072; the nearest that it takes is 2560",
		"--engine=uccl-ep --protocol=ht --num-processes=3": "3 ranks; the nearest that it takes is 4",
		"--engine=mooncake --hidden=2880":                  "--hidden=2880; the nearest that it takes is 2816",
		"--engine=mooncake --hidden=16384":                 "--hidden=16384; the nearest that it takes is 8192",
		"--engine=deepep,torch --engine-option=num_sm=8":   `deepep has no option "num_sm"`,
		"--engine=deepep --engine-option=num_sms=-3":       "takes no negative value",
		"--engine=builtin,mooncake --dtype=fp8-pow2":       "does not support --dtype=fp8-pow2",
		"--engine=mooncake --protocol=ht --experts=7":      "7 experts, .* the nearest that it takes is 8",
	} {
		c.run(t, "--tokens=4", flags).wantRefusal(want)
	}
}

// adapterFile saves the template with some of its text replaced, and returns the flag for it.
func adapterFile(t *testing.T, template string, replacements ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mine.py")
	check(t, os.WriteFile(path, []byte(strings.NewReplacer(replacements...).Replace(template)), 0o644))
	return "--engine=file:" + path
}

func TestTheTemplateRunsBesideOtherEngines(t *testing.T) {
	t.Parallel()
	c := alone.warmly(t)
	template := c.run(t, "engines --template").wantExit(0).stdout()
	mine := adapterFile(t, "\ufeff"+template, "\n", "\r\n") // as Notepad saves it
	const shape = threeRanks + " --hidden=200 --topk=3 --drop=0.2"
	j := c.run(t, strings.Replace(mine, "=", "=builtin,", 1), shape, brief,
		"--format=table --output=r.jsonl --output=r.csv --output=r.md --output=r.html").wantExit(0)

	records, _, err := report.Read(filepath.Join(j.dir, "r.jsonl"))
	check(t, err)
	r := records[1]
	equal(t, "library", r.System.Engine.Name, "example")
	equal(t, "rows received", r.Ranks[1].ReceivedRows, records[0].Ranks[1].ReceivedRows)
	matches(t, r.System.Libraries["adapter"].Version, "^sha256:[0-9a-f]{16}$")

	matches(t, j.stdout(), `(?m)^# engine file:\S+: example 1, checked by the bounded rule\n# clock: host; it covers sorting`)
	matches(t, j.stdout(), `(?m)^ +e2e .* gloo .* verified\S* +[\d.]+ +file:\S+mine.py$`)
	const grid = `# case +builtin.* file:\S+.*\n# e2e tokens=9 +[\d.]+ .s +[\d.]+ .s \([\d.]+x\)\n`
	matches(t, j.stdout(), grid)
	matches(t, c.run(t, "report --format=table", filepath.Join(j.dir, "r.jsonl")).wantExit(0).stdout(), grid)
	matches(t, readText(j.dir, "r.csv"), `(?s),engine_library,clock,covers,rule,.*,builtin,host,.*,example,host,.*,bounded,`)
	matches(t, readText(j.dir, "r.md"), `\| case \| builtin.* \| file:`)
	matches(t, readText(j.dir, "r.html"), `(?s)engine=builtin.*engine=file:`)
}

func TestMistakesInAnAdapterAreGivenByLine(t *testing.T) {
	t.Parallel()
	c := alone.warmly(t)
	template := c.run(t, "engines --template").wantExit(0).stdout()
	for _, test := range []struct {
		right, wrong string
		code         int
		want         string
	}{
		{"# features:", "# feature:", 2, `mine.py: line %d: field feature is not a key of the header`},
		{"[control]", "[contrl]", 2, `mine.py:%d: the header has the feature contrl`},
		{"even_experts: true", "max_topk: -2", 2, `mine.py:%d: the header has a negative limit`},
		{"# These three", "# These \xe9", 2, `mine.py:%d: the line is not UTF-8`},
		{"class Example(Adapter):", "class Example(Adapter)", 1, `mine.py:%d: SyntaxError`},
		{"counts.tolist()", "counts.to_list()", 1, `mine.py:%d: AttributeError`},
		{"from dataclasses import", "from mori import", 1, `mine.py:%d: ModuleNotFoundError.*mori`},
	} {
		before, _, _ := strings.Cut(template, test.right)
		j := c.run(t, adapterFile(t, template, test.right, test.wrong), small, brief, "--num-processes=1").wantExit(test.code)
		matches(t, j.complaint(), fmt.Sprintf(test.want, 1+strings.Count(before, "\n")))
	}
	tooFewRows := adapterFile(t, template, "self.output_rows = ", "self.output_rows = 1 or ")
	j := c.run(t, tooFewRows, small, brief, "--num-processes=1").wantExit(1)
	matches(t, j.complaint(), `mine.py: IndexError: a pick came in row \d+, but output_rows is 1`)
	c.run(t, "--engine=file:absent.py").wantRefusal("absent.py: the file cannot be read")
}

func (j *job) engines() map[string]backends.EngineStatus {
	j.t.Helper()
	byName := map[string]backends.EngineStatus{}
	for line := range strings.Lines(j.wantExit(0).stdout()) {
		var s backends.EngineStatus
		check(j.t, json.Unmarshal([]byte(line), &s))
		matches(j.t, s.Tested, "GPU")
		byName[s.Name] = s
	}
	return byName
}

func TestEnginesSaysWhatCanRun(t *testing.T) {
	t.Parallel()
	c := alone.withPython(testenv.Python(t), "CUDA_VISIBLE_DEVICES=", libraryPath(t), "FAKE_DEEP_EP=v2")
	found := c.run(t, "engines --format=json").engines()
	equal(t, "engines", len(found), len(backends.Engines))
	for name, want := range map[string]string{
		"builtin":  `^true \d\S* $`,
		"torch":    `^true 2\.13\.\S+ $`,
		"deepep":   `^false 2\.1\.0 it needs a GPU`,
		"mooncake": `^false 0\.3\.14 it needs a GPU`,
		"uccl-ep":  `^false  .* has no uccl; install uccl and`,
	} {
		s := found[name]
		matches(t, fmt.Sprint(s.Available, " ", s.Version, " ", s.Why), want)
	}
	table := c.run(t, "engines --format=table --python=/nonexistent").wantExit(0).stdout()
	matches(t, table, `(?ms)^builtin +yes .*^torch +no +- .*^# torch: /nonexistent does not run`)

	stuck := filepath.Join(t.TempDir(), "python")
	check(t, os.WriteFile(stuck, []byte("#!/bin/sh\nsleep 600\n"), 0o755))
	matches(t, c.run(t, "engines --format=json --timeout=1 --python="+stuck).engines()["torch"].Why, "took more than 1s")
}

// The interpreter is a script that gives the probe's replies, since importing torch on each node would take seconds.
func TestDoctorComparesEngines(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	const replies = `#!/bin/sh
case $(cat)/$DEEPEP in
*adapters/deepep.py*/broken) echo '{"error": "ImportError: undefined symbol"}' ;;
*adapters/deepep.py*) echo "{\"version\": \"$DEEPEP\"}" ;;
*adapters/*) echo '{"version": "2.13.0"}' ;;
*/none) echo '{"found": ["torch"]}' ;;
*) echo '{"found": ["torch", "deep_ep"]}' ;;
esac
`
	python := filepath.Join(t.TempDir(), "python")
	check(t, os.WriteFile(python, []byte(replies), 0o755))
	c := mpirun(t, mpich, 5).onHosts(t, "a", "b", "c", "d", "e").withEach("DEEPEP", "2.1.0", "2.1.0", "1.2.1", "broken", "none")
	nodes := c.behind("env", withoutNIXL, "CUDA_VISIBLE_DEVICES=").examine(t, 0, "--python="+python, "--sysfs="+makeSysfs(t))
	equal(t, "findings on a", strings.Contains(findingsOf(nodes[0]), "engine"), false)
	for i, here := range []string{"1.2.1", "not usable", "not installed"} {
		matches(t, findingsOf(nodes[2+i]), "warning engine: the deepep engine is "+here+" here but 2.1.0 on a,b")
	}
	matches(t, nodes[3].Engines["deepep"].Error, "undefined symbol.*install deep_ep")
}
