package nvml

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"epbench/internal/device/cuda"
	"epbench/internal/testenv"
)

const childVariable = "NVML_TEST_CHILD"

// inChild reports whether this is the process that should do a top-level test's
// work. If not it runs that process, since the loader reads its path only once.
func inChild(t *testing.T, env ...string) bool {
	t.Helper()
	if os.Getenv(childVariable) != "" {
		return true
	}
	testenv.Built(t, "fakes/"+libraryName)
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=1m", "-test.run=^"+t.Name()+"$",
		"-test.gocoverdir="+flag.Lookup("test.gocoverdir").Value.String())
	child.Env = slices.Concat(os.Environ(), testenv.FakeGPUEnv(t), []string{childVariable + "=1", "FAKE_NVML_SICK_GPU="}, env)
	output, err := child.CombinedOutput()
	if err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name()+" ")) {
		t.Fatalf("in a child process: %v\n%s", err, output)
	}
	return false
}

func oldDriver(t *testing.T) string {
	return "LD_LIBRARY_PATH=" + testenv.Built(t, "fakes/old-nvml") + ":" + testenv.Fakes(t)
}

// open also returns the GPUs as CUDA sees them.
func open(t *testing.T) (*Library, []cuda.GPU) {
	t.Helper()
	l, err := Open()
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	gpus, err := cuda.List()
	must(t, err)
	return l, gpus
}

var must = testenv.Must

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got the error %v, want one line with %q", err, part)
	}
}

func expectJSON(t *testing.T, value any, parts ...string) {
	t.Helper()
	data, err := json.Marshal(value)
	must(t, err)
	for _, part := range parts {
		if !strings.Contains(string(data), part) {
			t.Errorf("no %s in %s", part, data)
		}
	}
}
