package fakes

import (
	"os"
	"os/exec"
	"testing"

	"epbench/internal/testenv"
)

func TestNCCLStrictness(t *testing.T) {
	program := exec.CommandContext(t.Context(), testenv.Built(t, "fakes/nccl-misuse"))
	program.Env = append(os.Environ(), testenv.FakeGPUEnv(t)...)
	if output, err := program.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
