package systest

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

const (
	// small is a shape for tests that are about something else.
	small = "--tokens=8 --hidden=200 --topk=2"
	// brief keeps steps few, as each may take time slices on a busy machine.
	brief = "--warmup=1 --iters=3"
)

var (
	alone command
	// Debian's MPIs. MPICH starts and ends sooner, so it serves where either would do.
	openMPI, mpich = mpiNamed("openmpi"), mpiNamed("mpich")
)

func mpiNamed(name string) testenv.MPI {
	all := testenv.MPIs()
	return all[slices.IndexFunc(all, func(m testenv.MPI) bool { return m.Name == name })]
}

func mpirun(t *testing.T, m testenv.MPI, tasks int) command {
	t.Helper()
	return command{prefix: m.Argv(t, tasks)}
}

// parallel runs a subtest beside its siblings.
func parallel(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

func underBothMPIs(t *testing.T, test func(*testing.T, testenv.MPI)) {
	for _, m := range []testenv.MPI{openMPI, mpich} {
		parallel(t, m.Name, func(t *testing.T) { test(t, m) })
	}
}

// A setup is a launcher and a transport.
type setup struct {
	mpi       *testenv.MPI // nil for no launcher
	transport string
}

var (
	// eachTransport is the cheapest setup of each.
	eachTransport = []setup{{nil, "shm"}, {&mpich, "mpi"}}
	everySetup    = append([]setup{{&mpich, "shm"}, {&openMPI, "shm"}, {&openMPI, "mpi"}}, eachTransport...)
)

func (s setup) String() string {
	if s.mpi == nil {
		return "alone-" + s.transport
	}
	return s.mpi.Name + "-" + s.transport
}

// ranks starts this many: in one task if alone, or else in a task each.
func (s setup) ranks(t *testing.T, n int) command {
	t.Helper()
	if s.mpi == nil {
		return alone.behind("env", "EPBENCH_TRANSPORT="+s.transport, fmt.Sprint("EPBENCH_NUM_PROCESSES=", n))
	}
	return mpirun(t, *s.mpi, n).behind("env", "EPBENCH_TRANSPORT="+s.transport)
}

// inEach runs a test in each setup, and under -short only in those of eachTransport.
func inEach(t *testing.T, setups []setup, test func(*testing.T, setup)) {
	for _, s := range setups {
		parallel(t, s.String(), func(t *testing.T) {
			if !slices.Contains(eachTransport, s) {
				testenv.Slow(t)
			}
			test(t, s)
		})
	}
}

// taskNumber is the shell's word for it, under either kind of mpirun.
const taskNumber = "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}"

// afterShell is a wrapper that runs a line of shell first.
func afterShell(line string) []string { return []string{"sh", "-c", line + ` && exec "$@"`, "sh"} }

// unshare is a wrapper that enters a namespace, such as "--mount", and runs a line of shell there.
func unshare(t *testing.T, namespace, line string) []string {
	t.Helper()
	words := []string{"unshare", namespace}
	if os.Geteuid() != 0 {
		words = append(words, "--map-root-user")
	}
	if exec.Command(words[0], append(words[1:], "true")...).Run() != nil {
		testenv.Missing(t, "leave to "+strings.Join(words, " "))
	}
	return append(words, afterShell(line)...)
}

// onHosts gives each task of an mpirun the host name at its index, which is
// what makes nodes of them.
func (c command) onHosts(t *testing.T, hosts ...string) command {
	t.Helper()
	unshare(t, "--uts", "")
	// Tasks stay in mpirun's user namespace, so that they may map each other's memory.
	rename := fmt.Sprintf(`hostname "$(echo %s | cut -d' ' -f$((%s + 1)))"`, strings.Join(hosts, " "), taskNumber)
	return c.behind("unshare", "--uts").behind(afterShell(rename)...)
}
