package doctor

import (
	"cmp"

	"golang.org/x/sys/unix"

	"epbench/internal/backends"
	"epbench/internal/host"
)

func (s *site) readLibraries(b brief) {
	s.Libraries = backends.FindLibraries(backends.TransportNames()...)
	s.Libraries[backends.MPI] = b.MPI
	var system unix.Utsname
	if unix.Uname(&system) == nil {
		s.Drivers["kernel"] = unix.ByteSliceToString(system.Release[:])
	}
	for _, nic := range s.NICs {
		if nic.Driver != "" {
			s.Drivers[nic.Driver] = cmp.Or(host.ModuleVersion(b.Sysfs, nic.Driver), "in-tree")
		}
	}
}
