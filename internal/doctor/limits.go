package doctor

import (
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/sys/unix"

	"epbench/internal/host"
)

// Below leastLockLimit only small cases can register their buffers. Large ones need ampleLockLimit.
const leastLockLimit, ampleLockLimit = 256 << 20, 4 << 30

func (s *survey) readLimits(options probeOptions) {
	machine, err := host.Inspect(options.Unbind)
	if err != nil {
		s.addf(Error, "cpus", "%v; epbench cannot place its ranks until the container allows that", err)
	}
	s.CPUs, s.CPUQuota = machine.CPUs, machine.CPUQuota
	if limit := host.LockLimit(); limit != unix.RLIM_INFINITY {
		s.LockLimit = &limit
	}
	if len(s.activeNICs()) == 0 {
		return // nothing is registered
	}
	if err := host.CheckCMA("/proc/meminfo"); err != nil {
		s.addf(Error, "kernel", "%v", err)
	}
	if s.LockLimit != nil && *s.LockLimit < ampleLockLimit {
		s.checkLockLimit(*s.LockLimit, host.PassesLockLimit(*s.LockLimit))
	}
}

func (s *survey) checkLockLimit(limit uint64, privileged bool) {
	severity, outcome := Warning, "large cases cannot register their buffers"
	if privileged {
		outcome = "only privileged users, such as this one, can register more"
	} else if limit < leastLockLimit {
		severity, outcome = Error, "few cases can register their buffers"
	}
	s.addf(severity, "memlock", "the locked-memory limit inside a rank is %s, so %s; raise it where the launcher's daemon starts: "+
		"LimitMEMLOCK=infinity for slurmd, limits.conf for sshd, --ulimit memlock=-1 for docker", humanize.IBytes(limit), outcome)
}

// checkCPUs assumes one rank for each GPU or task, as in a run. Ranks busy-wait, so each needs a CPU.
func (s *survey) checkCPUs() {
	switch ranks := max(len(s.GPUs), len(s.tasks)); {
	case s.CPUs != nil && len(s.CPUs) < ranks:
		s.addf(Warning, "cpus", "%d ranks would share %s and slow each other down; ask srun for more --cpus-per-task, or loosen mpirun's --bind-to",
			ranks, english.Plural(len(s.CPUs), "CPU", "CPUs"))
	case s.CPUQuota > 0 && s.CPUQuota < float64(ranks):
		s.addf(Warning, "cpus", "a cgroup allows %g CPUs' worth of time for %s, and will throttle them during steps; raise the container's CPU limit",
			s.CPUQuota, english.Plural(ranks, "rank", ""))
	}
}
