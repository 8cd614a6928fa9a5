package cpu

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

// The emulated tests read this one's log.
func TestEachKernelSetIsChosenOrRefused(t *testing.T) {
	t.Setenv(simdVariable, "")
	fastest, err := Kernels()
	if err != nil || fastest != usableKernels()[0].name {
		t.Fatalf("got %q, %v", fastest, err)
	}
	t.Logf("chose %s", fastest)

	for _, forced := range append([]string{"sse9", "two\nlines"}, knownKernels...) {
		t.Setenv(simdVariable, forced)
		name, err := Kernels()
		if _, openErr := Open(); (openErr == nil) != (err == nil) {
			t.Errorf("%s: Kernels says %v, but Open says %v", forced, err, openErr)
		}
		switch {
		case err == nil && name != forced:
			t.Errorf("%s fell back to %s", forced, name)
		case err != nil && (strings.Contains(err.Error(), "\n") || !strings.Contains(err.Error(), "scalar")):
			t.Errorf("%q is not one line that lists the choices", err)
		case err != nil:
			t.Log(err)
		}
	}
}

func TestEmulatedARM(t *testing.T) {
	testenv.Slow(t)
	if runtime.GOARCH == "arm64" {
		t.Skip("NEON runs natively")
	}
	qemu := testenv.Program(t, "qemu-aarch64")
	binary := compileTests(t, "GOARCH=arm64", "CC="+testenv.Program(t, "aarch64-linux-gnu-gcc"))
	expectOutput(t, exec.CommandContext(t.Context(), qemu, binary, "-test.short", "-test.v"),
		"chose neon", "--- PASS: TestConformance/neon ", "--- PASS: TestConformance/scalar ", lacks("avx2"))
}

func TestEmulatedOlderX86(t *testing.T) {
	testenv.Slow(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("needs a C compiler for amd64")
	}
	qemu := testenv.Program(t, "qemu-x86_64")
	binary := compileTests(t, "GOAMD64=v1")
	for model, want := range map[string][]string{
		"Nehalem":      {"chose scalar", "--- PASS: TestConformance/scalar ", lacks("avx2"), lacks("avx512")},
		"Haswell":      {"chose avx2", "--- PASS: TestConformance/avx2 ", lacks("avx512")},
		"Haswell,-fma": {"chose scalar", lacks("avx2")},
	} {
		t.Run(model, func(t *testing.T) {
			tests := "-test.run=TestEachKernelSet|TestConformance/^(scalar|avx2)$/KnownAnswers|TestConformance/^(scalar|avx2)$/Shapes"
			expectOutput(t, exec.CommandContext(t.Context(), qemu, "-cpu", model, binary, tests, "-test.v"), want...)
		})
	}
}

func lacks(simd string) string { return simdVariable + `="` + simd + `": this CPU lacks` }

// compileTests links statically, so that the emulator needs no libraries.
func compileTests(t *testing.T, env ...string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "cpu.test")
	build := exec.CommandContext(t.Context(), testenv.Program(t, "go"), "test", "-c", "-vet=off", "-o", binary,
		"-ldflags=-linkmode=external -extldflags=-static", ".")
	build.Env = append(append(os.Environ(), "CGO_ENABLED=1"), env...)
	expectOutput(t, build)
	return binary
}

func expectOutput(t *testing.T, command *exec.Cmd, phrases ...string) {
	t.Helper()
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, output)
	}
	for _, phrase := range phrases {
		if !strings.Contains(string(output), phrase) {
			t.Fatalf("%v did not print %q:\n%s", command, phrase, output)
		}
	}
}
