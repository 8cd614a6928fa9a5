package systest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"epbench/internal/testenv"
)

// startEndless returns once three ranks are measuring, which they do until stopped.
func startEndless(t *testing.T, s setup, c command, flags ...string) *job {
	t.Helper()
	if s.transport == "mpi" {
		// A task's use of the CPU may be MPI starting, so only a record tells.
		j := c.start(t, append(flags, small, "--iters=100 --repeat=10000 --inject=delay:1:1ms")...)
		j.until("the first record", func() bool { return j.stdout() != "" })
		return j
	}
	j := c.start(t, append(flags, "--tokens=256 --hidden=1024 --warmup=10000000")...)
	j.until("the ranks to work", func() bool {
		return len(slices.DeleteFunc(j.processes(), func(p process) bool { return p.rank < 0 || p.cpuTime() < 50*time.Millisecond })) == 3
	})
	return j
}

func (p process) cpuTime() time.Duration {
	_, stat, _ := strings.Cut(readText("/proc", strconv.Itoa(p.pid), "stat"), ") ")
	var user, system time.Duration
	if fields := strings.Fields(stat); len(fields) > 12 {
		_, _ = fmt.Sscanf(fields[11]+" "+fields[12], "%d %d", &user, &system)
	}
	return (user + system) * 10 * time.Millisecond
}

func (j *job) signalTask(task int, signal syscall.Signal) {
	j.t.Helper()
	found := slices.DeleteFunc(j.processes(), func(p process) bool { return p.task != task })
	check(j.t, syscall.Kill(only(j.t, found).pid, signal))
}

func (j *job) signalRank(rank int, signal syscall.Signal) {
	j.t.Helper()
	found := slices.DeleteFunc(j.processes(), func(p process) bool { return p.rank != rank })
	check(j.t, syscall.Kill(only(j.t, found).pid, signal))
}

// withOwnShm puts a folder in the place of /dev/shm, which others use too.
func (c command) withOwnShm(t *testing.T) (_ command, folder string) {
	t.Helper()
	folder = t.TempDir()
	c.env = append(slices.Clip(c.env), "TEST_SHM="+folder)
	return c.within(unshare(t, "--mount", `mount --bind "$TEST_SHM" /dev/shm`)...), folder
}

var (
	withRankProcesses = []setup{{nil, "shm"}, {&openMPI, "shm"}, {&mpich, "shm"}}
	withSeveralTasks  = []setup{{&openMPI, "shm"}, {&mpich, "shm"}, {&openMPI, "mpi"}, {&mpich, "mpi"}}
)

func TestKilledRank(t *testing.T) {
	t.Parallel()
	forEachCulprit(t, withRankProcesses, func(t *testing.T, s setup, culprit int) {
		j := startEndless(t, s, s.ranks(t, 3), noTimeout)
		j.signalRank(culprit, syscall.SIGKILL)
		j.wantBlame(culprit, "SIGKILL")
		j.wantNothingLeft()
	})
}

func TestStoppedRank(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	inEach(t, withRankProcesses, func(t *testing.T, s setup) {
		j := startEndless(t, s, s.ranks(t, 3), shortTimeout)
		j.signalRank(1, syscall.SIGSTOP)
		stopped := time.Now()
		j.wantBlame(1, "stopped responding")
		wantEndedByTimeout(t, stopped)
		j.wantNothingLeft()
	})
}

func TestStoppedTask(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	forEachCulprit(t, withSeveralTasks, func(t *testing.T, s setup, culprit int) {
		j := startEndless(t, s, s.ranks(t, 3), shortTimeout)
		j.signalTask(culprit, syscall.SIGSTOP)
		stopped := time.Now()
		j.wantBlame(culprit, "stopped responding")
		wantEndedByTimeout(t, stopped)
		j.wantNothingLeft()
	})
}

// Ctrl-Z and fg, or a scheduler's suspension, make nobody late.
func TestSuspendedJobGoesOn(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	j := alone.start(t, small, shortTimeout, "--warmup=0 --iters=100 --inject=delay:0:10ms")
	j.until("the ranks to start", func() bool { return slices.ContainsFunc(j.processes(), func(p process) bool { return p.rank == 1 }) })
	check(t, syscall.Kill(-j.cmd.Process.Pid, syscall.SIGSTOP))
	time.Sleep(timeout * 5 / 4)
	check(t, syscall.Kill(-j.cmd.Process.Pid, syscall.SIGCONT))
	j.wantExit(0)
}

func TestEndingLeavesNothingBehind(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, end := range map[string]func(*job){
		// A terminal signals the whole group.
		"Ctrl-C":      func(j *job) { check(j.t, syscall.Kill(-j.cmd.Process.Pid, syscall.SIGINT)) },
		"SIGTERM":     func(j *job) { check(j.t, j.cmd.Process.Signal(syscall.SIGTERM)) },
		"killed task": func(j *job) { j.signalTask(0, syscall.SIGKILL) },
	} {
		parallel(t, name, func(t *testing.T) {
			inEach(t, everySetup, func(t *testing.T, s setup) {
				c, shm := s.ranks(t, 3).withOwnShm(t)
				j := startEndless(t, s, c, noTimeout)
				end(j)
				j.wantNothingLeft(shm)
				if name == "killed task" {
					j.wantLauncherToEndIt()
				}
				if s.mpi == nil {
					equal(t, "dying by the signal", j.cmd.ProcessState.Exited(), false)
					equal(t, "output", j.stdout()+j.stderr(), "")
				}
			})
		})
	}
}

func TestGoodRunLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	inEach(t, everySetup, func(t *testing.T, s setup) {
		c, shm := s.ranks(t, 2).withOwnShm(t)
		j := c.run(t, small, brief).wantExit(0)
		equal(t, "standard error", j.stderr(), "")
		j.wantNothingLeft(shm)
	})
}
