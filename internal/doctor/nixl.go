package doctor

import (
	"errors"
	"fmt"

	"epbench/internal/backends"
	"epbench/internal/config"
	gpudevice "epbench/internal/device"
	"epbench/nixl"
)

// startNIXL starts the backend, since a plugin can be there and still not load.
func (s *survey) startNIXL(options probeOptions) {
	s.NIXLBackend, s.NIXLEvidence = nixl.ChooseBackend(options.Sysfs)
	library, err := nixl.Open()
	if err != nil {
		s.addf(Info, "nixl", "--transport=auto will skip NIXL: %v", err)
		return
	}
	if why := backends.WhyUCXAvoidsRDMA(); why != "" && len(s.activeNICs()) > 0 {
		s.addf(Warning, "rdma", "NIXL cannot use the RDMA ports: %s", why)
	}
	if err := s.tryAgent(library); err != nil {
		s.addf(Warning, "nixl", "%v", err)
	}
	if s.NIXLBackend == nixl.UCX {
		s.checkUCXModules()
	}
}

// tryAgent starts an agent as a rank would, and gives it memory on the first GPU, if there is one.
func (s *survey) tryAgent(library *nixl.Library) (err error) {
	steering := backends.Steering{Backend: s.NIXLBackend, OnGPU: len(s.GPUs) > 0}
	if err := (backends.Paths{Inside: backends.NIXL}).Steer(steering); err != nil {
		return err
	}
	var buffer *gpudevice.Region
	if len(s.GPUs) > 0 {
		gpu, errOpen := backends.OpenDevice(config.DeviceCUDA, s.GPUs[0].info())
		if errOpen == nil {
			defer func() { err = errors.Join(err, gpu.Close()) }() // which also frees the buffer
			buffer, errOpen = gpu.Alloc(1<<20, gpudevice.Network)
		}
		if errOpen != nil {
			s.addf(Warning, "gpu", "NIXL could not be tried on GPU memory: %v", errOpen)
		}
	}
	agent, err := library.NewAgent(nixl.Config{Backend: s.NIXLBackend})
	if err != nil {
		return err
	}
	if buffer != nil {
		err = agent.Register(nixl.Address{Ptr: uint64(buffer.Addr()), GPU: true}, buffer.Size())
		s.NIXLTakesGPU = new(err == nil)
	}
	if err != nil {
		err = fmt.Errorf("NIXL would be staged through the host: %w", err)
	}
	return errors.Join(err, agent.Close())
}

// checkUCXModules names the modules that this node's hardware calls for and that do not load.
func (s *survey) checkUCXModules() {
	hasGPUs := len(s.GPUs) > 0
	hasNICs := len(s.activeNICs()) > 0
	for _, module := range []struct {
		name           string
		wanted         bool
		severity, cost string
	}{
		{"libuct_cuda", hasGPUs, Warning, "NIXL cannot use GPU memory"},
		{"libucm_cuda", hasGPUs, Info, "other programs' NIXL may refuse GPU memory; epbench does without it"},
		{"libuct_ib", hasNICs, Warning, "NIXL cannot use the RDMA ports"},
		{"libuct_ib_mlx5", hasNICs, Warning, "NIXL cannot use its fast path on NVIDIA's NICs"},
	} {
		if !module.wanted {
			continue
		}
		if err := backends.LoadUCXModule(module.name); err != nil {
			s.addf(module.severity, "ucx-module", "UCX's %s does not load (%v), so %s", module.name, err, module.cost)
		}
	}
}
