package systest

import (
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"epbench/internal/testenv"
)

// nixlTimeout leaves a busy machine time to load NIXL and start UCX, in which a
// rank shows no sign of life.
const nixlTimeout = 6 * time.Second

var nixlTimeoutFlag = "--timeout=" + nixlTimeout.String()

// endless steps have transfers under way for most of their time.
const endless = "--tokens=256 --hidden=1024 --warmup=10000000"

// untilStepping waits for ranks that have used far more time than a start takes.
func (j *job) untilStepping(ranks int) {
	j.t.Helper()
	j.until("the ranks to step", func() bool {
		stepping := slices.DeleteFunc(j.processes(), func(p process) bool {
			return p.rank < 0 || p.cpuTime() < 700*time.Millisecond || !strings.Contains(readText("/proc", strconv.Itoa(p.pid), "maps"), "libplugin_UCX")
		})
		time.Sleep(50 * time.Millisecond) // looking is not cheap
		return len(stepping) == ranks
	})
}

func wantEndedByNIXLTimeout(t *testing.T, since time.Time) {
	t.Helper()
	if took := time.Since(since); took > nixlTimeout+windDown {
		t.Errorf("the job took %v to end, with a timeout of %v", took, nixlTimeout)
	}
}

// The survivors' writes fail too, and must not take the blame.
func TestNIXLPeerIsLostInMidTransfer(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, c := range map[string]struct {
		setup
		flags   string
		culprit int
		signal  syscall.Signal
	}{
		"killed, memory":    {launchersOfNIXL[0], "", 0, syscall.SIGKILL},
		"killed, tcp":       {launchersOfNIXL[0], "--nvlink-backend=none", 1, syscall.SIGKILL},
		"killed, under MPI": {launchersOfNIXL[1], "--nvlink-backend=none", 1, syscall.SIGKILL},
		"stopped, memory":   {launchersOfNIXL[2], "", 1, syscall.SIGSTOP},
		"stopped, tcp":      {launchersOfNIXL[0], "--nvlink-backend=none", 0, syscall.SIGSTOP},
	} {
		parallel(t, name, func(t *testing.T) {
			limit, cause := noTimeout, "SIGKILL"
			if c.signal == syscall.SIGSTOP {
				limit, cause = nixlTimeoutFlag, "stopped responding"
			}
			command, shm := c.ranks(t, 2).withNIXL(t, "UCX_TLS=sm,self,tcp").withOwnShm(t)
			j := command.start(t, endless, c.flags, limit)
			j.untilStepping(2)
			j.signalRank(c.culprit, c.signal)
			lost := time.Now()
			j.wantBlame(c.culprit, cause)
			wantEndedByNIXLTimeout(t, lost)
			j.wantNothingLeft(shm)
		})
	}
}

func TestNIXLCorruptionIsCaught(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	// Auto's trial must not take wrong data for a reason to move on.
	r := only(t, onTwoNodes(t).run(t, small, brief, "--inject=corrupt:1").wantExit(1).records())
	equal(t, "status and paths", r.Status+" "+pathsOf(r), "wrong /nixl/UCX")
}
