package cuda

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

// runC compiles and runs a program that sees our headers and NVIDIA's.
func runC(t *testing.T, source string) string {
	t.Helper()
	return testenv.RunC(t, source, testenv.CUDAHeaders(t))
}

func TestTypesMatchTheHeader(t *testing.T) {
	declarations, err := os.ReadFile("driver_types.h")
	must(t, err)
	var body strings.Builder
	for _, name := range regexp.MustCompile(`\bCU(DA)?_[A-Z0-9_]+`).FindAllString(string(declarations), -1) {
		fmt.Fprintf(&body, `printf("%[1]s = %%d\n", %[1]s);`, name)
	}
	for _, match := range regexp.MustCompile(`\b(CU[a-z]\w*);`).FindAllStringSubmatch(string(declarations), -1) {
		fmt.Fprintf(&body, `{ %[1]s v; printf("%[1]s: size %%zu, alignment %%zu, class %%d\n", sizeof v, _Alignof(%[1]s), __builtin_classify_type(v)); }`, match[1])
	}
	facts := func(header string) []string {
		return strings.Split(runC(t, fmt.Sprintf("#include <%s>\nint main(void) { %s }", header, &body)), "\n")
	}
	ours, theirs := facts("driver_types.h"), facts("cuda.h")
	if len(ours) < 40 {
		t.Fatalf("found only %q", ours)
	}
	for i := range ours {
		if ours[i] != theirs[i] {
			t.Errorf("we have %s, but cuda.h has %s", ours[i], theirs[i])
		}
	}
}

// cuda.h gives a call its version through a macro, so a name that the
// preprocessor changes is an outdated symbol.
func TestCallsMatchTheHeader(t *testing.T) {
	mismatches := runC(t, `
		#include <string.h>
		#include <cuda.h>
		#include "driver_calls.h"
		#define EXPANDED(name) #name
		#define CHECK(symbol, parameters, arguments) \
			if (strcmp(#symbol, EXPANDED(symbol))) puts(#symbol " should be " EXPANDED(symbol)); \
			if (!__builtin_types_compatible_p(__typeof__(symbol), CUresult parameters)) puts(#symbol " has another signature");
		int main(void) { DRIVER_CALLS(CHECK) }`)
	if mismatches != "" {
		t.Error(mismatches)
	}
}

// The stand-in runs the source, so it cannot see what nvcc made of it.
func TestPTX(t *testing.T) {
	inexact := regexp.MustCompile(`\b(add|sub|mul|mad|div)\.f32|\.approx|\.ftz|\.full|\.f64`)
	for capability, target := range map[int]string{80: "sm_80", 87: "sm_80", 89: "sm_89", 90: "sm_89", 121: "sm_89"} {
		ptx, err := ptxFor(capability)
		must(t, err)
		// ISA 8.2 is what oldestDriver can load.
		for _, want := range []string{".version 8.2\n", ".target " + target + "\n", "ld.global.nc.v4.u32", "st.global.v4.u32"} {
			if !strings.Contains(ptx, want) {
				t.Errorf("the PTX for %d lacks %q", capability, want)
			}
		}
		if found := inexact.FindString(ptx); found != "" {
			t.Errorf("the PTX for %d has %q, whose rounding is not ours to choose", capability, found)
		}
	}
}

// A flag of narrower scope would work on the stand-in and on one GPU, and fail between two.
func TestFlagsHaveSystemScope(t *testing.T) {
	ordered := regexp.MustCompile(`\b(ld|st)\.(acquire|release|relaxed|volatile)\S*|\s(atom|red)\.\S+`)
	for _, ptx := range []string{ptx80, ptx89} {
		for _, kernel := range []string{"line_up", "exchange"} {
			_, body, _ := strings.Cut(ptx, ".entry "+kernel+"(")
			body, _, _ = strings.Cut(body, ".entry ")
			found := ordered.FindAllString(body, -1)
			for _, want := range []string{"ld.acquire.sys.global.u64", "st.release.sys.global.u64"} {
				if !slices.Contains(found, want) {
					t.Errorf("%s lacks %s", kernel, want)
				}
			}
			for _, access := range found {
				if !strings.Contains(access, ".sys.") && !strings.Contains(access, ".shared.") {
					t.Errorf("%s has %s", kernel, access)
				}
			}
		}
	}
}
