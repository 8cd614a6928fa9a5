package systest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"epbench/internal/testenv"
	"epbench/report"
)

// smallForNIXL is the least that NIXL EP takes.
const smallForNIXL = "--engine=nixl-ep --tokens=6 --hidden=2048 --topk=3 --experts-per-rank=2"

// withNIXLEP runs the wheel's own wrapper over stand-ins for its extension and for the GPUs, of which there are three.
func withNIXLEP(t *testing.T, settings ...string) command {
	t.Helper()
	standIns := []string{"FAKE_TORCH_CUDA=1", "FAKE_NIXL_EP=" + testenv.Built(t, "nixl")}
	return alone.onGPUs(t, "CUDA_VISIBLE_DEVICES=0,1,2").warmly(t, append(standIns, settings...)...)
}

func TestNIXLEPInEachModeAndDType(t *testing.T) {
	t.Parallel()
	c := withNIXLEP(t)
	records := slices.Concat(
		c.measure(t, smallForNIXL, brief, "--dtype=fp8-pow2,bf16 --drop=0.2 --sync=barrier"),
		// Five steps of one half leave the library's two buffers the other way round.
		c.measure(t, smallForNIXL, "--warmup=2 --iters=3 --mode=dispatch,combine,e2e --graph"),
		// These steps outnumber the events, and 3 ranks of 5 tokens are no multiple of 4.
		c.measure(t, "--engine=nixl-ep --tokens-by-rank=5,0,1 --hidden=2560 --topk=1 --experts-per-rank=1 --iters=400"),
	)
	for _, r := range records {
		checkFigures(t, r)
		engine := r.System.Engine
		equal(t, "engine", fmt.Sprint(engine.Name, " ", engine.Version, ", ", engine.Clock), "nixl_ep_cu12 1.5.1, cuda events")
		equal(t, "rule", r.Verified.Rule, "exact")
		equal(t, "initiator", r.System.Initiator, "gpu")
		matches(t, strings.Join(r.Degraded, "\n"), "a stand-in took the place of the library")
		hooks := r.HookMicros
		if min(hooks.DispatchSend.Min, hooks.DispatchReceive.Min, hooks.CombineSend.Min, hooks.CombineReceive.Min) <= 0 {
			t.Errorf("not every part of a step with hooks was timed: %+v", hooks)
		}
	}
}

func TestNIXLEPMasksAndPadsItsRanks(t *testing.T) {
	t.Parallel()
	dumps := map[string]string{"builtin": t.TempDir(), "nixl-ep": t.TempDir()}
	for engine, dump := range dumps {
		withNIXLEP(t).measure(t, smallForNIXL, brief, "--mask=1 --engine="+engine, "--dump="+dump)
	}
	for _, file := range []string{"rank0/combined.npy", "rank1/combined.npy", "rank1/recv_count.npy", "rank2/recv_count.npy"} {
		if want := readText(dumps["builtin"], file); want == "" || readText(dumps["nixl-ep"], file) != want {
			t.Errorf("%s differs from the built-in engine's", file)
		}
	}
	// Its buffers cannot be sized for 9 ranks.
	withNIXLEP(t).measure(t, smallForNIXL, "--num-processes=9 --warmup=0 --iters=1 --verify=each --no-diagnosis")
}

func TestNIXLsOwnCommandLines(t *testing.T) {
	t.Parallel()
	etcd := testenv.Etcd(t)
	c := withNIXLEP(t, "NIXL_ETCD_ENDPOINTS="+etcd.URL, "EPBENCH_TOKENS=4", "EPBENCH_WARMUP=0", "EPBENCH_ITERS=2")

	r := only(t, c.measure(t, "--engine=nixl-ep --num-processes=2 --mode=e2e --nvlink-backend none --skip-nic-discovery --use-tcp-store"))
	equal(t, "UCX_TLS", r.System.Settings["UCX_TLS"], "^sm,cuda_ipc")
	equal(t, "use_etcd", r.Config.UseEtcd, false)

	r = only(t, c.measure(t, "--engine=nixl-ep --num-processes=2 --test=cycle --rounds=4 --use-etcd --timeout 300"))
	equal(t, "mode", r.Mode, "control")
	equal(t, "operations", len(r.ControlMillis), 5)
	equal(t, "use_etcd", r.Config.UseEtcd, true)

	r = only(t, c.measure(t, "--engine=nixl-ep --plan [[0],[0,1]] --num-processes 2 --num-tokens 3 --hidden-dim 2048 --num-topk 1",
		"--num-experts-per-rank 2 --disable-ll-nvlink --timeout-ms 20000 --validate-phase-failures"))
	equal(t, "options", fmt.Sprint(r.Config.EngineOptions), "[timeout_ms=20000]")
	equal(t, "case", fmt.Sprint(r.Mode, r.Config.Tokens, r.Config.Hidden, r.Config.TopK, r.Config.Experts, r.Config.NVLinkBackend), "elastic3 2048 1 4none")
}

func TestNIXLEPOutlivesKills(t *testing.T) {
	t.Parallel()
	// Phases 1, 3 and 5 kill at each of the three points. Rank 0, which serves the first store, is among the victims.
	const plan = "--plan=[[0,1,2],[0,1,-2],[0,1,2],[0,-1,2],[0,1,2],[-0,1,2],[0,2]]"
	j := withNIXLEP(t).start(t, smallForNIXL, brief, plan, "--graph --engine-option timeout_ms=3000")
	r := only(t, j.wantExit(0).records())
	equal(t, "options", fmt.Sprint(r.Config.EngineOptions), "[timeout_ms=3000]")
	equal(t, "rule", r.Verified.Rule, "exact")
	equal(t, "phases", len(r.Phases), 7)
	for i, phase := range r.Phases {
		equal(t, "having checked", phase.Verified.Checked > 0, true)
		equal(t, "having killed", len(phase.Killed), i%2)
		// The job knows of a death at once, but the figure is the library's.
		if i%2 == 1 && *phase.DetectMillis < 2900 {
			t.Errorf("phase %d: the loss was detected in %v ms, before the library's timeout", i, *phase.DetectMillis)
		}
	}
	j.until("every process to end", func() bool { return len(j.processes()) == 0 })
}

func TestFaultsOfNIXLEP(t *testing.T) {
	t.Parallel()
	const tenSteps = "--warmup=0 --iters=10 --no-diagnosis"
	for _, test := range []struct{ name, fault, flags, status, want string }{
		{"a timeout", "stall:3", "--num-processes=2 --engine-option=timeout_ms=2000", report.StatusFailed, `rank 0 .*timed out waiting for rank 1 and masked it`},
		{"one step of many", "flip:5", "--verify=each --graph", report.StatusWrong, `rank 1 .*combine: token 2, .*channel 5:`},
		{"the last replay", "flip:12", "--graph", report.StatusWrong, `rank 1 .*combine: token 2, .*channel 5:`},
		{"the exact step", "flip:1", "--engine-option=bounded=true", report.StatusWrong, `rank 1 .*combine: token 2, .*channel 5:`},
		{"other roundings", "bf16", "", report.StatusWrong, `combine: token 0,`},
		{"more roundings than the bound", "bf16", "--engine-option=bounded=true", report.StatusWrong, `combine: token `},
	} {
		parallel(t, test.name, func(t *testing.T) {
			j := withNIXLEP(t, "FAKE_NIXL_EP_FAULT="+test.fault).run(t, smallForNIXL, tenSteps, test.flags).wantExit(1)
			equal(t, "status", only(t, j.records()).Status, test.status)
			matches(t, j.complaint(), test.want)
		})
	}
}

// The stand-in waits for rank 1 in a file that says nothing of waiting, as any line may when a GPU is busy.
func TestARankWhoseGPUIsBusyIsNotBlamedForAHang(t *testing.T) {
	t.Parallel()
	c := withNIXLEP(t, "FAKE_NIXL_EP_FAULT=stall:2")
	j := c.run(t, smallForNIXL, brief, "--num-processes=2 --timeout=5 --engine-option=timeout_ms=60000").wantExit(1)
	matches(t, j.complaint(), `^no progress within the timeout of 5s`)
	matches(t, j.stderr(), `(?s)rank 1\] Python has made no progress.*fake_nixl_ep.py`)
}

func TestSelftestOfNIXLEP(t *testing.T) {
	t.Parallel()
	statuses := func(c command, checks string, code int) map[string]string {
		j := c.run(t, "selftest --engine=nixl-ep --num-processes=2 --use-etcd --run="+checks).wantExit(code)
		found := map[string]string{}
		for line := range strings.Lines(j.stdout()) {
			var result struct{ Name, Status, Reason, Error string }
			check(t, json.Unmarshal([]byte(line), &result))
			found[result.Name] = strings.TrimSpace(result.Status + " " + result.Reason + result.Error)
		}
		return found
	}
	endpoints := "NIXL_ETCD_ENDPOINTS=" + testenv.Etcd(t).URL
	got := statuses(withNIXLEP(t, endpoints), "regressions|connection|(set-query-clear|silent-peer|dispatch/(ht|odd-hidden|one-token))/device", 0)
	matches(t, got["dispatch/ht/device"], "^skipped .*does not support --protocol=ht")
	matches(t, got["dispatch/odd-hidden/device"], "^skipped .*nearest that it takes is 4096")
	passed := 0
	for _, status := range got {
		if status == "ok" {
			passed++
		}
	}
	if passed != 14 {
		t.Errorf("%d checks passed, want 14: %q", passed, got)
	}
	const leftovers = "regressions/leftover-registrations"
	matches(t, statuses(withNIXLEP(t, endpoints, "FAKE_NIXL_EP_FAULT=leak"), leftovers, 1)[leftovers], "^failed rank 1 .*3 file descriptors")
}

func TestCasesThatAnEngineDoesNotTakeAreRefusedWithoutPython(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	c := alone.onGPUs(t, "CUDA_VISIBLE_DEVICES=0,1,2", "EPBENCH_PYTHON=/nonexistent/python")
	for flags, want := range map[string]string{
		"--hidden=7000":                           `does not take --hidden=7000; the nearest that it takes is 7168$`,
		"--topk=17":                               `does not take --topk=17; the nearest that it takes is 16$`,
		"--experts=10":                            `does not take 10 experts, .*evenly; the nearest that it takes is 9$`,
		"--protocol=ht":                           `does not support --protocol=ht`,
		"--dtype=nvfp4":                           `does not support --dtype=nvfp4`,
		"--device=cpu":                            `needs a GPU`,
		"--nixl-backend=LIBFABRIC":                `always uses NIXL's UCX backend`,
		"--engine-option=num_sms=24":              `has no option "num_sms"; it has bounded, timeout_ms$`,
		"--engine-option=timeout_ms=soon":         `takes a whole number for the option timeout_ms`,
		"--engine-option=timeout_ms":              `must be KEY=VALUE`,
		"--engine-option=a=1 --engine-option a=2": `a has two values`,
		"--engine=builtin --engine-option=a=1":    `builtin has no options`,
		"--engine=torch --mask=1":                 `torch does not support masks`,
		"--engine=torch --device=cpu --graph":     `needs a GPU for --graph`,
		"--use-etcd --use-tcp-store":              `set the same thing`,
		"--test=init --plan=[[0]]":                `give --mode`,
	} {
		matches(t, c.run(t, "--engine=nixl-ep", flags).wantExit(2).complaint(), want)
	}
}
