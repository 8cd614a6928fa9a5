package nixl

// #include "agent.h"
import "C"

import "fmt"

// An Address is a place in some rank's memory. It never points into Go's heap.
type Address struct {
	Ptr uint64
	// GPU says that the memory is on a device and not the host.
	GPU bool
	// Ordinal is that device's number, as the memory's owner counts them.
	Ordinal int
}

// Add returns the address n bytes further on.
func (at Address) Add(n int64) Address {
	at.Ptr += uint64(n)
	return at
}

func (at Address) toC() C.epnixl_address {
	if at.GPU {
		return C.epnixl_address{addr: C.uint64_t(at.Ptr), kind: C.CAPI_MEM_VRAM, device: C.uint64_t(at.Ordinal)}
	}
	return C.epnixl_address{addr: C.uint64_t(at.Ptr), kind: C.CAPI_MEM_DRAM}
}

func (at Address) describe(size int64) string {
	if at.GPU {
		return fmt.Sprintf("%d bytes of GPU %d's memory", size, at.Ordinal)
	}
	return fmt.Sprintf("%d bytes of host memory", size)
}

// Register lets writes read from and land in a span of memory. Peers learn of
// it only from metadata that is taken afterwards.
func (a *Agent) Register(at Address, size int64) error {
	tried := "register " + at.describe(size)
	switch {
	case a.c == nil:
		return errClosed
	case at.Ptr == 0 || size <= 0:
		return fmt.Errorf("%s: the span is empty", tried)
	case a.registered[at] != 0:
		return fmt.Errorf("%s: it is already registered", tried)
	}
	if C.epnixl_set_registered(a.c, at.toC(), C.uint64_t(size), true) < 0 {
		if at.GPU {
			return fmt.Errorf("%s: NIXL refused it; check that its backend has CUDA support, "+
				"that UCX has either CUDA's runtime or UCX_MEMTYPE_CACHE=n, and that GPUDirect RDMA works", tried)
		}
		return fmt.Errorf("%s: NIXL refused it; check the locked-memory limit with ulimit -l", tried)
	}
	a.registered[at] = size
	return nil
}

// Deregister undoes the Register of the same address. No write may be using it.
func (a *Agent) Deregister(at Address) error {
	if a.c == nil {
		return errClosed
	}
	size, ok := a.registered[at]
	if !ok {
		return fmt.Errorf("deregister %#x: it is not registered", at.Ptr)
	}
	delete(a.registered, at)
	return check(C.epnixl_set_registered(a.c, at.toC(), C.uint64_t(size), false), "deregister "+at.describe(size))
}
