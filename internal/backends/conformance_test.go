package backends_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"epbench/internal/backends"
	"epbench/internal/device"
	"epbench/internal/device/cpu"
	"epbench/internal/device/cuda"
	"epbench/internal/engine/enginetest"
	"epbench/internal/testenv"
)

// A testDevice is a device that the suite runs on.
type testDevice struct {
	name string
	open func(rank int) (device.Device, error)
	// unfit names the transports that cannot carry its memory. All others must.
	unfit []string
	// staged names those that carry it by way of the host.
	staged []string
	// env, if set, returns the NAME=value settings that a job needs on this device.
	env func(testing.TB) []string
}

var devices = []testDevice{
	{name: "cpu", open: func(int) (device.Device, error) { return cpu.Open() }, unfit: []string{backends.NCCL}},
	{name: "cuda", open: openGPU, staged: []string{backends.NIXL, backends.Verbs, backends.MPI}, env: testenv.FakeGPUEnv},
}

func openGPU(rank int) (device.Device, error) {
	gpus, err := cuda.List()
	if err != nil {
		return nil, err
	}
	return cuda.Open(gpus[rank].UUID)
}

// A check is run by all ranks together, and leaves nothing open.
type check struct {
	name string
	run  func(*member) error
}

// suites are the lists of checks that one launch can run.
var suites = map[string][]check{
	"small":                slices.Concat(roundChecks, orderChecks, lifeChecks, stepChecks(enginetest.TrafficCases)),
	"every format":         slices.Concat(roundChecks, orderChecks, lifeChecks, stepChecks(enginetest.Cases)),
	"resident":             residentChecks(enginetest.Cases, false),
	"resident from graphs": residentChecks(enginetest.Cases, true),
	"resident, one case":   residentChecks(enginetest.TrafficCases[:1], false),
	"large":                {{"offsets past 4 GiB and a message over 2 GiB", checkLarge}},
}

// A setup is one launch.
type setup struct {
	Suite, Device string
	Paths         backends.Paths
	NIC           string // for verbs
	NodeOf        []int  // made up: all ranks run on this machine
}

func TestConformance(t *testing.T) {
	local := backends.Transports[0].Name
	forEachDevice(t, func(t *testing.T, d testDevice) {
		if d.env != nil {
			testenv.Slow(t)
		}
		d.conform(t, "alone", setup{Suite: "every format", NodeOf: []int{0}})
		for _, line := range backends.Transports {
			d.conform(t, line.Name, over(line, "small", 3))
			if line.Local {
				continue
			}
			// Two ranks use both transports, and one has no peer on its node.
			mixed := setup{Suite: "small", Paths: backends.Paths{Inside: local, Between: line.Name}, NodeOf: []int{0, 1, 0}}
			if line.Name == backends.NIXL {
				// Every format goes once through mapped memory and once through a transport that copies.
				mixed.Suite = "every format"
			}
			d.conform(t, local+"+"+line.Name, mixed)
		}
	})
}

func TestNIXLConformsOverTCP(t *testing.T) {
	testenv.Slow(t)
	d := devices[0]
	d.env = func(testing.TB) []string { return []string{"UCX_TLS=tcp"} }
	d.conform(t, "tcp", setup{Suite: "small", Paths: backends.Paths{Between: backends.NIXL}, NodeOf: []int{0, 1, 2}})
}

func TestLargeTransfers(t *testing.T) {
	testenv.Slow(t)
	forEachDevice(t, func(t *testing.T, d testDevice) {
		for _, line := range backends.Transports {
			if !slices.Contains(d.staged, line.Name) { // a mirror would not be sparse
				d.conform(t, line.Name, over(line, "large", 2))
			}
		}
	})
}

func forEachDevice(t *testing.T, test func(*testing.T, testDevice)) {
	for _, d := range devices {
		t.Run(d.name, func(t *testing.T) { test(t, d) })
	}
}

// over gives one transport all the traffic.
func over(line backends.Transport, suite string, ranks int) setup {
	return setup{Suite: suite, Paths: backends.Paths{Inside: line.Name}, NodeOf: make([]int, ranks)}
}

// conform runs a setup as a subtest, under each MPI if it needs one.
func (d testDevice) conform(t *testing.T, name string, s setup) {
	if slices.Contains(d.unfit, s.Paths.Inside) || slices.Contains(d.unfit, s.Paths.Between) {
		return
	}
	s.Device = d.name
	for _, name := range d.staged {
		if s.Paths.Uses(name) {
			s.Paths.Staged = name
		}
	}
	t.Run(name, func(t *testing.T) {
		if s.Paths.Between != "" {
			testenv.Slow(t)
		}
		if s.Paths.Uses(backends.Verbs) {
			s.NIC = testenv.RDMADevice(t)
			launch(t, nil, d.settings(t, s.Paths), s) // the device is not in a private network
			return
		}
		if !s.Paths.InTask() {
			launch(t, testenv.PrivateNetwork(), d.settings(t, s.Paths), s)
			return
		}
		// Debian's two take the plainest setup, and one of them the others.
		// The binding's own tests cover the other ABIs.
		installations := testenv.MPIs()[:2]
		switch {
		case s.Suite == "large":
			installations = installations[:1]
		case s.Paths.Between != "" || d.env != nil:
			installations = installations[1:] // MPICH starts sooner
		}
		for _, m := range installations {
			t.Run(m.Name, func(t *testing.T) { launch(t, m.Argv(t, len(s.NodeOf)), d.settings(t, s.Paths), s) })
		}
	})
}

func (d testDevice) settings(t *testing.T, paths backends.Paths) (env []string) {
	if paths.Uses(backends.NIXL) {
		env = []string{"EPBENCH_NIXL_LIB=" + testenv.NIXL(t), "UCX_NET_DEVICES=lo"}
	}
	if d.env != nil {
		env = append(env, d.env(t)...)
	}
	return env
}

// launch runs this binary as a job. Rank 0 names each check as it begins, so
// the last name in the output is the one that failed or hung.
func launch(t *testing.T, launcher, env []string, s setup) {
	if err := tryLaunch(t, launcher, env, s); err != nil {
		t.Fatal(err)
	}
}

func tryLaunch(t *testing.T, launcher, env []string, s setup) error {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := json.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	argv := slices.Concat(launcher, []string{"env"}, env, []string{self, taskArgument, string(encoded)})
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 10*time.Second
	output, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(output), passed(len(s.NodeOf))) {
		return fmt.Errorf("the job ended with %w:\n%s", cmp.Or(err, errors.New("no verdict")), output)
	}
	return nil
}

func passed(ranks int) string { return fmt.Sprintf("all checks passed on %d ranks", ranks) }
