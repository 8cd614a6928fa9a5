package nccl

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

// runC compiles and runs a program that sees our headers and NVIDIA's.
func runC(t *testing.T, source string) string {
	t.Helper()
	program, headers := filepath.Join(t.TempDir(), "program"), filepath.Dir(testenv.Built(t, "nccl/include/nccl.h"))
	compiler := exec.CommandContext(t.Context(), testenv.Program(t, "cc"), "-I.", "-I"+headers, "-I"+testenv.CUDAHeaders(t), "-xc", "-o", program, "-")
	compiler.Stdin = strings.NewReader("#include <stdio.h>\n" + source)
	if output, err := compiler.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	output, err := exec.CommandContext(t.Context(), program).Output()
	must(t, err)
	return string(output)
}

func TestTypesMatchTheHeader(t *testing.T) {
	declarations, err := os.ReadFile("types.h")
	must(t, err)
	var body strings.Builder
	for _, match := range regexp.MustCompile(`(\w+) = `).FindAllStringSubmatch(string(declarations), -1) {
		fmt.Fprintf(&body, `printf("%[1]s = %%d\n", %[1]s);`, match[1])
	}
	for _, match := range regexp.MustCompile(`(?m)(\w+);$`).FindAllStringSubmatch(string(declarations), -1) {
		fmt.Fprintf(&body, `{ %[1]s v; printf("%[1]s: size %%zu, alignment %%zu, class %%d\n", sizeof v, _Alignof(%[1]s), __builtin_classify_type(v)); }`, match[1])
	}
	facts := func(header string) string {
		return runC(t, fmt.Sprintf("#include <%s>\nint main(void) { %s }", header, &body))
	}
	if ours, theirs := facts("types.h"), facts("nccl.h"); ours != theirs || strings.Count(ours, "\n") < 7 {
		t.Errorf("we have\n%s\nand nccl.h has\n%s", ours, theirs)
	}
}

func TestCallsMatchTheHeader(t *testing.T) {
	mismatches := runC(t, `
		#include <nccl.h>
		#include "calls.h"
		#define CHECK(result, symbol, parameters, arguments) \
			if (!__builtin_types_compatible_p(__typeof__(symbol), result parameters)) puts(#symbol " has another signature");
		int main(void) { NCCL_CALLS(CHECK) }`)
	if mismatches != "" {
		t.Error(mismatches)
	}
}
