package nccl

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

// runC compiles and runs a program that sees our headers and NVIDIA's.
func runC(t *testing.T, source string) string {
	t.Helper()
	return testenv.RunC(t, source, filepath.Dir(testenv.Built(t, "nccl/include/nccl.h")), testenv.CUDAHeaders(t))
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
