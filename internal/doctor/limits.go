package doctor

import (
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/sys/unix"

	"epbench/internal/host"
)

// The first is too little for all but small cases, and large ones need the second.
const leastLockLimit, ampleLockLimit = 256 << 20, 4 << 30

func (s *site) readLimits(b brief) {
	machine, err := host.Inspect(b.Unbind)
	if err != nil {
		s.find(Error, "cpus", "%v; epbench cannot place its ranks until the container allows that", err)
	}
	s.CPUs, s.CPUQuota = machine.CPUs, machine.CPUQuota
	if limit := host.LockLimit(); limit != unix.RLIM_INFINITY {
		s.LockLimit = &limit
	}
	if len(s.activeNICs()) == 0 {
		return // nothing is registered
	}
	if err := host.CheckCMA("/proc/meminfo"); err != nil {
		s.find(Error, "kernel", "%v", err)
	}
	if s.LockLimit != nil && *s.LockLimit < ampleLockLimit {
		s.judgeLockLimit(*s.LockLimit, host.PassesLockLimit(*s.LockLimit))
	}
}

func (s *site) judgeLockLimit(limit uint64, privileged bool) {
	severity, outcome := Warning, "large cases cannot register their buffers"
	if privileged {
		outcome = "only a privileged user, as this one is, can register more"
	} else if limit < leastLockLimit {
		severity, outcome = Error, "few cases can register their buffers"
	}
	s.find(severity, "memlock", "the locked-memory limit inside a rank is %s, so %s; raise it where the launcher's daemon starts: "+
		"LimitMEMLOCK=infinity for slurmd, limits.conf for sshd, --ulimit memlock=-1 for docker", humanize.IBytes(limit), outcome)
}

// judgeCPUs counts a rank for each GPU or task, as a run would have. Ranks spin, and so need a CPU each.
func (s *site) judgeCPUs() {
	switch ranks := max(len(s.GPUs), len(s.tasks)); {
	case s.CPUs != nil && len(s.CPUs) < ranks:
		s.find(Warning, "cpus", "%d ranks would share %s, and time each other; ask srun for more --cpus-per-task, or loosen mpirun's --bind-to",
			ranks, english.Plural(len(s.CPUs), "CPU", "CPUs"))
	case s.CPUQuota > 0 && s.CPUQuota < float64(ranks):
		s.find(Warning, "cpus", "a cgroup allows %g CPUs' worth of time for %s, and will stop them in mid-step; raise the container's CPU limit",
			s.CPUQuota, english.Plural(ranks, "rank", ""))
	}
}
