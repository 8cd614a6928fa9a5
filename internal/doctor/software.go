package doctor

import (
	"cmp"

	"golang.org/x/sys/unix"

	"epbench/internal/backends"
	"epbench/internal/host"
	"epbench/nixl"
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

// startNIXL starts the backend, since a plugin can be there and still not load.
func (s *site) startNIXL(b brief) {
	s.NIXLBackend, s.NIXLEvidence = nixl.ChooseBackend(b.Sysfs)
	library, err := nixl.Open()
	if err != nil {
		s.find(Info, "nixl", "--transport=auto will pass over NIXL: %v", err)
		return
	}
	if why := backends.WhyUCXAvoidsRDMA(); why != "" && len(s.activeNICs()) > 0 {
		s.find(Warning, "rdma", "NIXL cannot use the RDMA ports: %s", why)
	}
	agent, err := library.NewAgent(nixl.Config{Backend: s.NIXLBackend})
	if err == nil {
		err = agent.Close()
	}
	if err != nil {
		s.find(Warning, "nixl", "%v", err)
	}
}
