// Package hostmem allocates host memory outside Go's heap.
//
// Shared memory is a memfd: it has no name to clean up, goes away with the last
// process that maps it, and does not count against the size of /dev/shm.
package hostmem

// #include <sys/mman.h>
import "C"

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"unsafe"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"epbench/internal/device"
	"epbench/internal/limits"
)

const hugePage = 2 << 20

// Alloc returns zeroed memory for this process alone.
func Alloc(size int64) (*device.Region, error) {
	addr, unmap, err := mapAligned(-1, size)
	if err != nil {
		return nil, fmt.Errorf("allocate %s of host memory: %w", humanize.IBytes(uint64(size)), err)
	}
	return device.NewRegion(device.Host, addr, size, nil, unmap), nil
}

// handle finds a memfd in its owner's /proc. The inode tells it from whatever
// that path holds once the owner is gone, or in another PID namespace.
type handle struct {
	PID, FD, Size int64
	Inode         uint64
	Ticket        ticket // for a process that cannot open the path
}

// AllocShared returns zeroed memory that other processes can Import.
func AllocShared(size int64) (_ *device.Region, err error) {
	fd, err := unix.MemfdCreate("epbench", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create shared memory: %w", err)
	}
	t := offer(fd)
	defer func() {
		if err != nil {
			withdraw(t)
			_ = unix.Close(fd)
			err = fmt.Errorf("allocate %s of shared memory: %w", humanize.IBytes(uint64(size)), err)
		}
	}()
	var stat unix.Stat_t
	if err := errors.Join(unix.Ftruncate(fd, mappedSize(size)), unix.Fstat(fd, &stat)); err != nil {
		return nil, err
	}
	encoded, err := binary.Append(nil, binary.LittleEndian, handle{int64(os.Getpid()), int64(fd), size, stat.Ino, t})
	if err != nil {
		return nil, err
	}
	addr, unmap, err := mapAligned(fd, size)
	if err != nil {
		return nil, err
	}
	return device.NewRegion(device.Host, addr, size, encoded, func() error {
		withdraw(t)
		return errors.Join(unmap(), unix.Close(fd))
	}), nil
}

// Import maps a region from AllocShared, which its owner must still hold.
func Import(encoded []byte) (*device.Region, error) {
	var h handle
	if _, err := binary.Decode(encoded, binary.LittleEndian, &h); err != nil {
		return nil, fmt.Errorf("read a shared memory handle: %w", err)
	}
	fd, err := h.openInProc()
	if err != nil && h.Ticket != (ticket{}) {
		fd, err = receiveDescriptor(h.Ticket)
	}
	if err != nil {
		return nil, fmt.Errorf("open the shared memory of process %d: %w; the ranks of a node must have one user, "+
			"and share either a network namespace or their user and PID namespaces", h.PID, err)
	}
	addr, unmap, err := mapAligned(fd, h.Size)
	_ = unix.Close(fd) // the mapping holds the memory
	if err != nil {
		return nil, fmt.Errorf("map the shared memory of process %d: %w", h.PID, err)
	}
	return device.NewRegion(device.Host, addr, h.Size, nil, unmap), nil
}

func (h handle) openInProc() (fd int, err error) {
	path := fmt.Sprintf("/proc/%d/fd/%d", h.PID, h.FD)
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return 0, err
	}
	if stat.Ino != h.Inode {
		return 0, errors.New(path + " is some other file")
	}
	return unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
}

// mappedSize is never 0, so that an empty region has an address too.
func mappedSize(size int64) int64 {
	return device.AlignUp(max(size, 1), int64(os.Getpagesize()))
}

// mapAligned maps fd, or fresh memory if it is -1, on a huge page's boundary.
func mapAligned(fd int, size int64) (addr device.Ptr, unmap func() error, err error) {
	size = mappedSize(size)
	reserved := uintptr(size + hugePage)
	base, err := unix.MmapPtr(-1, 0, nil, reserved, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return 0, nil, limits.Annotate(err)
	}
	unmap = func() error {
		// Through libc, where MPI and UCX listen to keep their registration caches true.
		if status, err := C.munmap(base, C.size_t(reserved)); status != 0 {
			return err
		}
		return nil
	}

	flags := unix.MAP_SHARED
	if fd < 0 {
		flags = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
	}
	start := unsafe.Add(base, -uintptr(base)%hugePage)
	if _, err := unix.MmapPtr(fd, 0, start, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, flags|unix.MAP_FIXED); err != nil {
		return 0, nil, errors.Join(err, unmap())
	}
	addr = device.Ptr(uintptr(start))
	_ = unix.Madvise(addr.HostBytes(size), unix.MADV_HUGEPAGE) // only advice
	return addr, unmap, nil
}
