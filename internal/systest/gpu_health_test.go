package systest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"epbench/internal/testenv"
	"epbench/report"
)

// watchedGPUs runs on GPUs 5 and 2, of which 2 has the faults. CUDA, NVML and
// the ranks each number them differently.
func watchedGPUs(t *testing.T, faults string, settings ...string) (string, report.Record) {
	t.Helper()
	settings = append(settings, "CUDA_VISIBLE_DEVICES=5,2", "FAKE_NVML_SICK_GPU=2", "FAKE_GPU_FAULTS="+faults)
	table, r := alone.onGPUs(t, settings...).tableAndRecord(t, small, brief, "--verbose")
	wantGPUs(t, r, "52")
	return table, r
}

// nvmlFrom puts a folder's NVML before the usual stand-in.
func nvmlFrom(t *testing.T, folder string) string {
	t.Helper()
	return "LD_LIBRARY_PATH=" + folder + ":" + testenv.Fakes(t)
}

func shown[T any](value *T) string {
	if value == nil {
		return "?"
	}
	return fmt.Sprint(*value)
}

func healthOf(rank report.Rank) string {
	g := rank.GPUInfo
	return fmt.Sprintf("%s %v %s+%s", shown(g.Throttled), g.ThrottleReasons, shown(g.CorrectedECC), shown(g.UncorrectedECC))
}

func TestHealthyGPUs(t *testing.T) {
	t.Parallel()
	table, r := watchedGPUs(t, "")
	matches(t, table, `(?m)^# device cuda \(emulated\): Emulated GPU$`)
	matches(t, table, `(?m)^# GPU driver 580\.95\.05$`)
	// The stand-in's clocks differ from GPU to GPU.
	for i, clocks := range []string{"SM 1890/1980 MHz, memory 2529 MHz", "SM 1935/1980 MHz, memory 2574 MHz"} {
		rank, g := r.Ranks[i], r.Ranks[i].GPUInfo
		equal(t, "model and driver", g.Model+" "+g.Driver, "Emulated GPU 580.95.05")
		equal(t, "clocks", fmt.Sprintf("SM %s/%s MHz, memory %s MHz", shown(g.SMClockMHz), shown(g.MaxSMClockMHz), shown(g.MemoryClockMHz)), clocks)
		equal(t, "health", healthOf(rank), "false [] 0+0")
		matches(t, table, fmt.Sprintf(`rank  %d .*%s at %s, %s, throttling none, ECC errors 0\+0`, i, rank.GPU, g.PCIAddress, clocks))
	}
}

func TestHarmlessThrottlingIsNotReported(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	for _, fault := range []string{"boosting", "throttled-start"} {
		_, r := watchedGPUs(t, fault)
		equal(t, "health with "+fault, healthOf(r.Ranks[1]), "false [] 0+0")
	}
}

func TestSickGPU(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	oldNVML := nvmlFrom(t, filepath.Join(testenv.Fakes(t), "old-nvml"))
	for _, test := range []struct {
		name, faults, health, header, warning string
		settings                              []string
	}{
		{"throttled", "thermal", "true [thermal] 0+0", "throttling thermal", "throttled.*thermal", nil},
		{"throttled in between", "brief-throttle", "true [power_cap] 0+0", "throttling power_cap", "throttled.*power_cap", nil},
		{"old NVML", "power-cap", "true [power_cap] 0+0", "throttling power_cap", "throttled.*power_cap", []string{oldNVML}},
		{"corrected", "corrected-ecc", "false [] 3+0", `ECC errors 3\+0`, "corrected 3 ECC", nil},
		{"uncorrected", "uncorrected-ecc", "false [] 0+1", `ECC errors 0\+1`, "1 uncorrected ECC", nil},
	} {
		parallel(t, test.name, func(t *testing.T) {
			table, r := watchedGPUs(t, test.faults, test.settings...)
			equal(t, "the sound GPU's health", healthOf(r.Ranks[0]), "false [] 0+0")
			equal(t, "the sick GPU's health", healthOf(r.Ranks[1]), test.health)
			matches(t, table, `rank  1 .*`+test.header)
			matches(t, table, `# warning: rank 1: .*`+test.warning)
		})
	}
}

func TestUnknownHealthIsNotGoodHealth(t *testing.T) {
	t.Parallel()
	wantUnknown := func(t *testing.T, faults string, settings ...string) report.Record {
		t.Helper()
		table, r := watchedGPUs(t, faults, settings...)
		equal(t, "health", healthOf(r.Ranks[0]), "? [] ?+?")
		matches(t, table, `(?s)\? marks what NVML cannot tell.*SM \?/\? MHz, memory \? MHz, throttling \?, ECC errors \?\+\?`)
		return r
	}
	parallel(t, "unsupported", func(t *testing.T) {
		g := wantUnknown(t, "nvml-unsupported").Ranks[0].GPUInfo
		for _, field := range []string{"sm_clock_mhz", "throttle_reasons", "corrected_ecc_errors"} {
			matches(t, g.Unsupported[field], `(?i)not.supported`)
		}
	})
	parallel(t, "NVML does not start", func(t *testing.T) {
		matches(t, strings.Join(wantUnknown(t, "nvml-init").Warnings, "\n"), "ECC errors are unknown: .*mismatch")
	})
	parallel(t, "no NVML", func(t *testing.T) {
		// An empty file stops the loader short of any real one.
		folder := t.TempDir()
		check(t, os.WriteFile(filepath.Join(folder, "libnvidia-ml.so.1"), nil, 0o644))
		matches(t, strings.Join(wantUnknown(t, "", nvmlFrom(t, folder)).Warnings, "\n"), "ECC errors are unknown: .*NVML")
	})
}
