package device

import "unsafe"

// Ptr is an address as kernels see it. It never points into Go's heap.
type Ptr uint64

// Add returns the address n bytes further on.
func (p Ptr) Add(n int64) Ptr { return p + Ptr(n) }

// HostBytes views size bytes of host memory at p.
func (p Ptr) HostBytes(size int64) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&p)), size)
}

// Kind says where memory physically is.
type Kind int

const (
	// Host memory can be touched by the CPU.
	Host Kind = iota
	// GPU memory cannot.
	GPU
)

func (k Kind) String() string { return [...]string{Host: "host", GPU: "device"}[k] }

// A Region is one allocation. Only its allocator can say what kind it is and
// how long, so everything that registers memory reads both from here.
type Region struct {
	kind    Kind
	addr    Ptr
	size    int64
	handle  []byte
	release func() error
}

// NewRegion is for allocators. The size is what was asked for, without
// padding. The handle is nil unless other ranks can import the region.
func NewRegion(kind Kind, addr Ptr, size int64, handle []byte, release func() error) *Region {
	return &Region{kind: kind, addr: addr, size: size, handle: handle, release: release}
}

// Kind says where the region is.
func (r *Region) Kind() Kind { return r.kind }

// Addr is the region's first byte. It is never 0, even when the size is.
func (r *Region) Addr() Ptr { return r.addr }

// Size is the logical size in bytes.
func (r *Region) Size() int64 { return r.size }

// Handle is what another rank of this node gives to Device.Import.
func (r *Region) Handle() []byte { return r.handle }

// Bytes views a host region.
func (r *Region) Bytes() []byte {
	if r.kind != Host {
		panic("device: the host cannot touch device memory")
	}
	return r.addr.HostBytes(r.size)
}

// Free releases the region, or unmaps an imported one. Later calls do nothing.
func (r *Region) Free() error {
	release := r.release
	if release == nil {
		return nil
	}
	r.release = nil
	return release()
}

// AsBytes views a slice of numbers as the bytes that Write and Read take.
func AsBytes[T uint16 | int32 | uint32 | float32 | Ptr](values []T) []byte {
	var one T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(one)))
}
