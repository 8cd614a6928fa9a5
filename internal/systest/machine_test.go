package systest

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"epbench/internal/figures"
	"epbench/internal/testenv"
)

// onOneCPU is a wrapper, as a user or a scheduler would bind a job.
func onOneCPU(t *testing.T) []string {
	t.Helper()
	var allowed unix.CPUSet
	check(t, unix.SchedGetaffinity(0, &allowed))
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	return []string{testenv.Program(t, "taskset"), "-c", strconv.Itoa(cpu)}
}

func TestDegraded(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	wantDegraded := func(t *testing.T, c command, flags, reason string) {
		t.Helper()
		matches(t, only(t, only(t, c.measure(t, small, brief, flags)).Degraded), reason)
	}
	parallel(t, "alone on one CPU", func(t *testing.T) { wantDegraded(t, alone.behind(onOneCPU(t)...), "", "2 ranks share 1 CPU") })
	parallel(t, "tasks on one CPU", func(t *testing.T) {
		underBothMPIs(t, func(t *testing.T, m testenv.MPI) {
			wantDegraded(t, mpirun(t, m, 2).behind("--bind-to", "none").behind(onOneCPU(t)...), "", "2 ranks share 1 CPU")
		})
	})
	parallel(t, "nodes that share a CPU", func(t *testing.T) {
		wantDegraded(t, mpirun(t, mpich, 2).onHosts(t, "a", "b").behind(onOneCPU(t)...), "", "2 ranks share 1 CPU")
	})
	parallel(t, "more ranks than cores", func(t *testing.T) {
		wantDegraded(t, alone, fmt.Sprint("--num-processes=", runtime.NumCPU()+1), "ranks outnumber cores")
	})
	parallel(t, "not with a core each", func(t *testing.T) {
		if runtime.GOMAXPROCS(0) < 2 { // which heeds a container's quota
			t.Skip("needs two CPUs")
		}
		// Open MPI binds a lone task to one core unless told otherwise.
		for _, c := range []command{alone, mpirun(t, openMPI, 1)} {
			r := only(t, c.measure(t, small, brief, "--num-processes=2"))
			if len(r.Degraded) != 1 || !figures.Contended(&r) { // Other tests may take the CPUs.
				equal(t, "degraded", strings.Join(r.Degraded, "; "), "")
			}
			equal(t, "sharing CPUs", r.Ranks[0].CPUs == r.Ranks[1].CPUs, false)
		}
	})
}

func TestRanksOnOneCoreKeepASpareProcessor(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	inEach(t, eachTransport, func(t *testing.T, s setup) {
		traced := s.ranks(t, 2).behind(onOneCPU(t)...).behind("env", "GODEBUG=schedtrace=10")
		matches(t, traced.run(t, small, brief, "--inject=delay:0:40ms").wantExit(0).stderr(), `gomaxprocs=2 `)
	})
}

// Containers often have 64 MB there, and touching more is a SIGBUS.
func TestTinyDevShm(t *testing.T) {
	t.Parallel()
	tiny := alone.within(unshare(t, "--mount", "mount -t tmpfs -o size=4k tmpfs /dev/shm")...)
	checkFigures(t, only(t, tiny.measure(t, brief, "--tokens=32")))
}

func TestProgress(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const slowSteps = "--warmup=0 --iters=20 --inject=delay:0:40ms"
	parallel(t, "terminal", func(t *testing.T) {
		screen, terminal := openTerminal(t)
		r := only(t, command{stderr: terminal}.measure(t, small, slowSteps, "--progress=10"))
		check(t, terminal.Close())
		shown, _ := io.ReadAll(screen) // it ends with EIO
		matches(t, string(shown), `e2e.*\( ?[1-9]\d*/20\)`)
		matches(t, string(shown), `\r *\r?$`) // wiped, so that results start on a clean line
		for _, rank := range r.Ranks {
			equal(t, "allocations", rank.Allocations, 0)
		}
	})
	parallel(t, "file", func(t *testing.T) {
		j := alone.run(t, small, slowSteps, "--progress=100ms").wantExit(0)
		matches(t, j.stderr(), `\A# epbench .*\n(# .*\n)*# warning: --iters=20 .*\n(# .*\n)*# e2e: (starting|\d+ of 20 steps).* so far\n`)
		equal(t, "lines on standard output", strings.Count(j.stdout(), "\n"), 1)
		for _, rank := range only(t, j.records()).Ranks {
			equal(t, "allocations", rank.Allocations, 0)
		}
	})
	parallel(t, "short", func(t *testing.T) {
		equal(t, "standard error", alone.run(t, small, brief, "--progress=1h").wantExit(0).stderr(), "")
	})
	parallel(t, "the header comes before any step", func(t *testing.T) {
		j := alone.start(t, small, brief, noTimeout, "--format=table --inject=hang:0")
		j.until("the header", func() bool { return strings.Contains(j.stdout(), "\n# warning: --iters=") })
		equal(t, "having a row", strings.Contains(j.stdout(), " e2e "), false)
	})
}

func openTerminal(t *testing.T) (screen, terminal *os.File) {
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	t.Cleanup(func() { _ = screen.Close() })
	check(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	check(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	return screen, terminal
}
