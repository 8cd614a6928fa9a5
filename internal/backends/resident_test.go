package backends_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"epbench/internal/backends"
	"epbench/internal/engine"
	"epbench/internal/engine/enginetest"
	"epbench/internal/engine/resident"
	"epbench/internal/testenv"
)

func residentChecks(cases []enginetest.Case, graph bool) (checks []check) {
	for _, c := range cases {
		checks = append(checks, check{"resident: " + c.Name, func(m *member) error {
			env := m.engineEnv()
			env.Asked.Graph = graph
			return c.Run(resident.Open, env, engine.LL)
		}})
	}
	return checks
}

func TestResidentConforms(t *testing.T) {
	testenv.Slow(t)
	gpu := devices[1]
	gpu.conform(t, "8 ranks", setup{Suite: "resident", Paths: backends.Paths{Inside: backends.SHM}, NodeOf: make([]int, 8)})
	gpu.conform(t, "shm+nixl", setup{
		Suite: "resident from graphs", Paths: backends.Paths{Inside: backends.SHM, Between: backends.NIXL}, NodeOf: []int{0, 1, 0},
	})
}

// With GPUDirect the proxy's rows stay in device memory. Here real NIXL copies them through the stand-in.
func TestResidentOnDeviceMemory(t *testing.T) {
	testenv.Slow(t)
	s := setup{Suite: "resident, one case", Device: "cuda", Paths: backends.Paths{Inside: backends.SHM, Between: backends.NIXL}, NodeOf: []int{0, 1, 0}}
	env := append(devices[1].settings(t, s.Paths), "UCX_MEMTYPE_CACHE=n")
	launch(t, testenv.PrivateNetwork(), env, s)
	err := tryLaunch(t, testenv.PrivateNetwork(), append(env, "FAKE_GPU_FAULTS=unordered-rdma,failing-flush"), s)
	if !strings.Contains(fmt.Sprint(err), "flush the NIC's writes") {
		t.Errorf("got %v, want a failed flush", err)
	}
}

// This shows that the stand-in would notice a missing fence, and that the kernels have none to spare.
func TestEachFenceIsNeeded(t *testing.T) {
	testenv.Slow(t)
	byFlags := setup{Suite: "resident, one case", Device: "cuda", Paths: backends.Paths{Inside: backends.SHM}, NodeOf: []int{0, 0}}
	byHost := setup{Suite: "resident, one case", Device: "cuda", Paths: backends.Paths{Between: backends.NIXL, Staged: backends.NIXL}, NodeOf: []int{0, 1}}
	without := func(line int, s setup) error {
		env := append(devices[1].settings(t, s.Paths), fmt.Sprint("FAKE_GPU_NO_FENCE=", line))
		return tryLaunch(t, testenv.PrivateNetwork(), env, s)
	}
	source, err := os.ReadFile("../device/cuda/resident.cuh")
	if err != nil {
		t.Fatal(err)
	}
	wrongData := regexp.MustCompile(`were corrupted|elements are wrong|rows were counted`)
	tried := 0
	for i, text := range strings.Split(string(source), "\n") {
		var setups []setup
		switch {
		case strings.Contains(text, "load_acquire("):
			setups = []setup{byFlags, byHost}
		case strings.Contains(text, "store_release(MAILBOX"):
			setups = []setup{byHost}
		case strings.Contains(text, "store_release("):
			setups = []setup{byFlags}
		}
		for _, s := range setups {
			tried++
			if err := without(i+1, s); !wrongData.MatchString(fmt.Sprint(err)) {
				t.Errorf("over %v without the fence in %q: got %v, want wrong data", s.Paths.Names(), text, err)
			}
		}
	}
	if tried < 4 {
		t.Errorf("only %d removals were tried", tried)
	}
	for _, s := range []setup{byFlags, byHost} {
		if err := without(0, s); err != nil {
			t.Errorf("with every fence: %v", err)
		}
	}
}
