package nccl

// #cgo LDFLAGS: -ldl
// #include "binding.h"
import "C"

import (
	"fmt"
	"strings"
	"unsafe"

	"epbench/internal/device"
	"epbench/internal/dl"
)

// bind points the calls at a library, and says which file and version it is.
func bind(library *dl.Library) (installation, error) {
	for _, symbol := range C.nccl_symbols {
		var err error
		if *symbol.address, err = library.Symbol(C.GoString(symbol.name)); err != nil {
			return installation{}, fmt.Errorf("%w; point %s at NCCL 2.13 or newer", err, libraryVariable)
		}
	}
	var code C.int
	err := check("ask NCCL for its version", C.dl_ncclGetVersion(&code))
	return installation{C.GoString(C.nccl_path()), fmt.Sprintf("%d.%d.%d", code/10000, code/100%100, code%100)}, err
}

// check turns the result of a call into an error with NCCL's own explanation.
func check(tried string, code C.ncclResult_t) error {
	if code == C.ncclSuccess {
		return nil
	}
	text := C.GoString(C.dl_ncclGetErrorString(code))
	if words := strings.Fields(C.GoString(C.dl_ncclGetLastError(nil))); len(words) > 0 {
		text = strings.Join(words, " ") + ": " + text
	}
	return fmt.Errorf("%s: %s", tried, text)
}

// A uniqueID is NCCL's rendezvous address. It serves one communicator.
type uniqueID [C.sizeof_ncclUniqueId]byte

func newUniqueID() (uniqueID, error) {
	var id uniqueID
	err := check("get NCCL's unique id", C.dl_ncclGetUniqueId((*C.ncclUniqueId)(unsafe.Pointer(&id))))
	return id, err
}

// A communicator is a blocking one. NCCL starts a thread for each group of a
// non-blocking one, which would be inside the clock.
type communicator struct{ handle C.ncclComm_t }

// join blocks until all ranks have called it, each on its own GPU's context.
func join(id uniqueID, rank, ranks int) (*communicator, error) {
	var handle C.ncclComm_t
	code := C.dl_ncclCommInitRank(&handle, C.int(ranks), *(*C.ncclUniqueId)(unsafe.Pointer(&id)), C.int(rank))
	if err := check("make the communicator", code); err != nil {
		return nil, err
	}
	return &communicator{handle}, nil
}

// post puts a batch on a stream. It blocks until a peer does likewise only the
// first time that it names the peer.
func (c *communicator) post(b batch, stream uintptr) error {
	if len(b) == 0 {
		return nil
	}
	return check("post sends and receives", C.nccl_post(c.handle, C.uintptr_t(stream), &b[0], C.size_t(len(b))))
}

func (c *communicator) health() error { return check("NCCL failed", C.nccl_health(c.handle)) }

// destroy blocks until the node's other ranks have let go too.
func (c *communicator) destroy() error {
	return check("destroy the communicator", C.dl_ncclCommDestroy(c.handle))
}

// abort is destroy for a communicator whose kernels may never finish.
func (c *communicator) abort() error {
	return check("abort the communicator", C.dl_ncclCommAbort(c.handle))
}

// A batch is the sends and receives of one group.
type batch []C.nccl_message

func (b *batch) send(peer int, from device.Ptr, size int64) {
	*b = append(*b, C.nccl_message{address: C.uint64_t(from), size: C.uint64_t(size), peer: C.int(peer), sending: true})
}

func (b *batch) receive(peer int, into device.Ptr, size int64) {
	*b = append(*b, C.nccl_message{address: C.uint64_t(into), size: C.uint64_t(size), peer: C.int(peer)})
}
