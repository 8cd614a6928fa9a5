package verbs

// #include "binding.h"
import "C"

import (
	"errors"
	"fmt"
	"syscall"

	"epbench/internal/host"
)

// A Place is an address in registered memory, with the key that opens it.
type Place struct {
	Address uint64
	Key     uint32
}

// Add returns the place n bytes further on.
func (p Place) Add(n int64) Place { return Place{p.Address + uint64(n), p.Key} }

// Memory is registered with one port, and the port's peers may write to it.
type Memory struct {
	region  *C.struct_ibv_mr
	address uint64
}

// access lets a payload's bytes land in any order. A signal must not pass them.
func access(ordered bool) C.uint {
	if ordered {
		return C.IBV_ACCESS_LOCAL_WRITE | C.IBV_ACCESS_REMOTE_WRITE
	}
	return access(true) | C.IBV_ACCESS_RELAXED_ORDERING
}

// Register takes host memory outside Go's heap or, where a peermem module is
// loaded, a GPU's. Signals must be in ordered memory.
func (p *Port) Register(address uint64, size int64, ordered bool) (*Memory, error) {
	region, err := C.verbs_register(p.domain, C.uint64_t(address), C.size_t(size), access(ordered))
	if region == nil {
		return nil, fmt.Errorf("%s: %w", p.NIC.ID(), explainPinning(err, size))
	}
	return &Memory{region, address}, nil
}

// RegisterDMABuf takes the memory at address, which is offset bytes into a
// DMA-BUF. The descriptor may be closed afterwards.
func (p *Port) RegisterDMABuf(descriptor int, offset int64, address uint64, size int64) (*Memory, error) {
	if !bindsDMABuf {
		return nil, errors.New("DMA-BUF needs rdma-core 34 or newer")
	}
	region, err := C.dl_ibv_reg_dmabuf_mr(p.domain, C.uint64_t(offset), C.size_t(size), C.uint64_t(address), C.int(descriptor), C.int(access(false)))
	if region == nil {
		return nil, fmt.Errorf("%s: %w", p.NIC.ID(), err)
	}
	return &Memory{region, address}, nil
}

// explainPinning replaces the kernel's bare refusal to pin some bytes with its cause. It cannot be checked
// beforehand, as privileged processes may exceed the limit.
func explainPinning(err error, size int64) error {
	if errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.EPERM) {
		if cause := host.WhyCannotPin(size); cause != nil {
			return cause
		}
	}
	return err
}

// Local is the source of a write, offset bytes in.
func (m *Memory) Local(offset int64) Place {
	return Place{m.address, uint32(m.region.lkey)}.Add(offset)
}

// Remote is what a peer needs in order to write offset bytes in.
func (m *Memory) Remote(offset int64) Place {
	return Place{m.address, uint32(m.region.rkey)}.Add(offset)
}

// Close deregisters the memory. Later calls do nothing.
func (m *Memory) Close() error {
	region := m.region
	if region == nil {
		return nil
	}
	m.region = nil
	return check("deregister memory", C.dl_ibv_dereg_mr(region))
}
