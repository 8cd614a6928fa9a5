package verbs

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

const realHeader = "infiniband/verbs.h"

// runC compiles and runs a program that sees our headers and the system's.
func runC(t *testing.T, source string) string {
	t.Helper()
	testenv.Slow(t)
	if _, err := os.Stat("/usr/include/" + realHeader); err != nil {
		testenv.Missing(t, "libibverbs-dev")
	}
	return testenv.RunC(t, source)
}

var must = testenv.Must

// printFacts is C that prints every constant, member and size that types.h declares.
func printFacts(declarations string) string {
	var c strings.Builder
	for _, constant := range regexp.MustCompile(`(\w+) = `).FindAllStringSubmatch(declarations, -1) {
		fmt.Fprintf(&c, `printf("%[1]s = %%d\n", %[1]s);`, constant[1])
	}
	cutShort := []string{"ibv_cq", "ibv_qp", "ibv_context", "ibv_mr", "ibv_port_attr"}
	for _, found := range regexp.MustCompile(`(?ms)^struct (\w+) \{$(.*?)^\};`).FindAllStringSubmatch(declarations, -1) {
		var members []string
		for _, member := range regexp.MustCompile(`(?m)(\w+)(?:\[\d+\]|\)\(.*\))?;$`).FindAllStringSubmatch(found[2], -1) {
			if member[1] == "wr" {
				members = append(members, "wr.rdma.remote_addr", "wr.rdma.rkey")
			} else if !strings.HasPrefix(member[1], "unused") {
				members = append(members, member[1])
			}
		}
		for _, member := range members {
			fmt.Fprintf(&c, `printf("%[1]s.%[2]s: %%zu bytes at %%zu\n", sizeof ((struct %[1]s *)0)->%[2]s, offsetof(struct %[1]s, %[2]s));`, found[1], member)
		}
		if !slices.Contains(cutShort, found[1]) {
			fmt.Fprintf(&c, `printf("%[1]s: %%zu bytes, aligned to %%zu\n", sizeof(struct %[1]s), _Alignof(struct %[1]s));`, found[1])
		}
	}
	return c.String()
}

func TestTypesMatchTheHeader(t *testing.T) {
	declarations, err := os.ReadFile("types.h")
	must(t, err)
	facts := func(header string) []string {
		return strings.Split(runC(t, fmt.Sprintf("#include <%s>\nint main(void) { %s }", header, printFacts(string(declarations)))), "\n")
	}
	ours, theirs := facts("types.h"), facts(realHeader)
	if len(ours) < 100 {
		t.Errorf("only %d facts were compared", len(ours))
	}
	for i := range ours {
		if ours[i] != theirs[i] {
			t.Errorf("we have %s, and verbs.h has %s", ours[i], theirs[i])
		}
	}
}

func TestCallsMatchTheHeader(t *testing.T) {
	mismatches := runC(t, `
		#include <`+realHeader+`>
		#include "calls.h"
		#define CHECK(result, symbol, parameters, arguments) \
			if (!__builtin_types_compatible_p(__typeof__(symbol), result parameters)) puts(#symbol " has another signature");
		int main(void) { VERBS_CALLS(CHECK) }`)
	if mismatches != "" {
		t.Error(mismatches)
	}
}
