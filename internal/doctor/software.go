package doctor

import (
	"cmp"

	"golang.org/x/sys/unix"

	"epbench/internal/backends"
	"epbench/internal/host"
)

func (s *survey) readLibraries(options probeOptions) {
	s.Libraries = backends.FindLibraries(backends.TransportNames()...)
	s.Libraries[backends.MPI] = options.MPI
	var system unix.Utsname
	if unix.Uname(&system) == nil {
		s.Drivers["kernel"] = unix.ByteSliceToString(system.Release[:])
	}
	for _, nic := range s.NICs {
		if nic.Driver != "" {
			s.Drivers[nic.Driver] = cmp.Or(host.ModuleVersion(options.Sysfs, nic.Driver), "in-tree")
		}
	}
}
