package systest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

// raiseUntilItRuns starts epbench under ever higher limits. Each run that fails must say why in
// one line, and it returns those lines.
func raiseUntilItRuns(t *testing.T, c command, option string, from, step int) (lines string) {
	t.Helper()
	const mostRuns = 40
	for limit := from; limit < from+mostRuns*step; limit += step {
		// Go's threads would otherwise grow with the machine's cores.
		j := c.behind("env", "GOMAXPROCS=2", "prlimit", fmt.Sprint(option, "=", limit)).run(t, small, brief, "--device=cpu")
		if j.exitCode() == 0 {
			return lines
		}
		j.wantExit(1)
		equal(t, "lines of error", strings.Count(j.stderr(), "\n"), 1)
		lines += j.stderr()
	}
	t.Fatalf("no limit was high enough:\n%s", lines)
	return ""
}

func TestTooLittleAddressSpaceGivesOneLine(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "prlimit")
	lines := raiseUntilItRuns(t, alone, "--as", 200<<20, 200<<20)
	matches(t, lines, `\Aepbench: too little address space: ulimit -v is 204800 KiB;.*\n(epbench: .*too little address space.*\n)*\z`)
}

func TestTooFewProcessesGiveOneLine(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	testenv.Program(t, "prlimit")
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root, to run as a user who has no other processes")
	}
	// The limit does not bind root. The other user cannot enter the binary's folder, and gets an open file instead.
	user := 1<<30 + os.Getpid()
	c := alone.behind(afterShell(fmt.Sprintf("exec 7<%q", binary))...).behind("setpriv", fmt.Sprint("--reuid=", user))
	c.program = "/proc/self/fd/7"
	lines := raiseUntilItRuns(t, c, "--nproc", 1, 4)
	matches(t, lines, `\Aepbench: too few processes .* ulimit -u from 1,.*\n(epbench: .*too few processes.*\n)*\z`)
	matches(t, lines, `(?m)^epbench: ranks? [-0-9]+ \(\S+\): too few processes`)
}
