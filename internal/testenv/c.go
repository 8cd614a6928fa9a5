package testenv

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// RunC compiles a program, with stdio.h and the headers of the package and of
// these folders, and returns what it prints.
func RunC(t testing.TB, source string, headers ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program")
	compiler := exec.CommandContext(t.Context(), Program(t, "cc"), "-I.", "-xc", "-o", program, "-")
	for _, folder := range headers {
		compiler.Args = append(compiler.Args, "-I"+folder)
	}
	compiler.Stdin = strings.NewReader("#include <stdio.h>\n" + source)
	if output, err := compiler.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	output, err := exec.CommandContext(t.Context(), program).Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(output)
}
