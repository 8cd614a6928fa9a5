package python

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"epbench/internal/device"
)

// A board holds the child's progress counters, at the start of the shared memory. See channel.py.
type board struct {
	// steps counts those that the batch under way has finished, and ticks any other progress.
	steps, ticks atomic.Int64
	// waiting is 1 while the child is in a barrier.
	waiting atomic.Int64
}

// memory is shared with the child, and divided into named areas. A page costs nothing
// until it is touched, so an area can have room for the worst case.
type memory struct {
	file  *os.File
	bytes []byte
	// areas gives the offset and the size of each area, by name.
	areas map[string][2]int64
}

func newMemory(sizes map[string]int64) (m *memory, err error) {
	const alignment = 64
	m = &memory{areas: map[string][2]int64{}}
	end := int64(alignment) // after the board
	for name, size := range sizes {
		size = device.AlignUp(max(size, 1), alignment)
		m.areas[name] = [2]int64{end, size}
		end += size
	}
	if m.file, err = anonymousFile("epbench-python"); err != nil {
		return nil, err
	}
	if err = m.file.Truncate(end); err == nil {
		m.bytes, err = unix.Mmap(int(m.file.Fd()), 0, int(end), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("share %d bytes with Python: %w", end, err), m.file.Close())
	}
	return m, nil
}

func anonymousFile(name string) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create shared memory: %w", err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (m *memory) board() *board { return (*board)(unsafe.Pointer(&m.bytes[0])) }

func (m *memory) close() error { return errors.Join(unix.Munmap(m.bytes), m.file.Close()) }

// area views one of the areas as values of a type.
func area[T any](m *memory, name string) []T {
	var one T
	offset, size := m.areas[name][0], m.areas[name][1]
	return unsafe.Slice((*T)(unsafe.Pointer(&m.bytes[offset])), size/int64(unsafe.Sizeof(one)))
}

// rowOf views one row of an area that holds a matrix.
func rowOf[T any](m *memory, name string, index, width int) []T {
	return area[T](m, name)[index*width:][:width]
}
