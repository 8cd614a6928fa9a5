package backends_test

import (
	"context"
	"encoding/json"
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
	"epbench/internal/testenv"
)

// A testDevice is a device that the suite runs on.
type testDevice struct {
	name string
	open func(rank int) (device.Device, error)
	// unfit names the transports that cannot carry its memory. All others must.
	unfit []string
	// env, if set, returns the NAME=value settings that a job needs on this device
	// over one transport, or over none (""). It may skip the test.
	env func(t *testing.T, transport string) []string
}

var devices = []testDevice{
	{name: "cpu", open: func(int) (device.Device, error) { return cpu.Open() }},
}

// A check is run by all ranks together, and leaves nothing open.
type check struct {
	name string
	run  func(*member) error
}

// suites are the lists of checks that one launch can run.
var suites = map[string][]check{
	"small": slices.Concat(roundChecks, orderChecks, lifeChecks, stepChecks()),
	"large": {{"offsets past 4 GiB and a message over 2 GiB", checkLarge}},
}

// A setup is one launch.
type setup struct {
	Suite, Device string
	Paths         backends.Paths
	NodeOf        []int // made up: all ranks run on this machine
}

func TestConformance(t *testing.T) {
	local := backends.Transports[0].Name
	forEachDevice(t, func(t *testing.T, d testDevice) {
		d.conform(t, "alone", setup{Suite: "small", NodeOf: []int{0}})
		for _, line := range backends.Transports {
			d.conform(t, line.Name, over(line, "small", 3))
			if !line.Local {
				// Two ranks use both transports, and one has no peer on its node.
				d.conform(t, local+"+"+line.Name, setup{Suite: "small", Paths: backends.Paths{Inside: local, Between: line.Name}, NodeOf: []int{0, 1, 0}})
			}
		}
	})
}

func TestLargeTransfers(t *testing.T) {
	testenv.Slow(t)
	forEachDevice(t, func(t *testing.T, d testDevice) {
		for _, line := range backends.Transports {
			d.conform(t, line.Name, over(line, "large", 2))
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
	t.Run(name, func(t *testing.T) {
		if !s.Paths.InTask() {
			launch(t, offline(t, s.Paths), d.settings(t, s.Paths), s)
			return
		}
		// Debian's two. The binding's own tests cover the other ABIs.
		installations := testenv.MPIs()[:2]
		if s.Suite == "large" {
			installations = installations[:1]
		}
		for _, m := range installations {
			t.Run(m.Name, func(t *testing.T) { launch(t, m.Argv(t, len(s.NodeOf)), d.settings(t, s.Paths), s) })
		}
	})
}

func (d testDevice) settings(t *testing.T, paths backends.Paths) (env []string) {
	if d.env == nil {
		return nil
	}
	if len(paths.Names()) == 0 {
		return d.env(t, "")
	}
	for _, name := range paths.Names() {
		env = append(env, d.env(t, name)...)
	}
	return env
}

// launch runs this binary as a job. Rank 0 names each check as it begins, so
// the last name in the output is the one that failed or hung.
func launch(t *testing.T, launcher, env []string, s setup) {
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
		t.Fatalf("the job ended with %v:\n%s", err, output)
	}
}

func passed(ranks int) string { return fmt.Sprintf("all checks passed on %d ranks", ranks) }

// offline returns a command prefix that leaves only loopback, if the paths
// could use a network.
func offline(t *testing.T, paths backends.Paths) []string {
	if paths.Between == "" && (paths.Inside == "" || paths.MapsInside()) {
		return nil
	}
	prefix := []string{"unshare", "--net"}
	if os.Geteuid() != 0 {
		prefix = append(prefix, "--map-root-user")
	}
	prefix = append(prefix, "sh", "-c", `PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"`, "sh")
	if exec.Command(prefix[0], append(prefix[1:], "true")...).Run() != nil {
		testenv.Missing(t, "a network namespace")
	}
	return prefix
}
