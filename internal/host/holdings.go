package host

import (
	"os"
	"strings"
)

// Holdings are what a process has of the kernel's that buffers and connections take.
type Holdings struct {
	// Pinned is the bytes that cannot be paged out, as those registered with a NIC.
	Pinned int64
	// Mappings are of the memory that ranks share, their own included.
	Mappings, Descriptors int64
}

// CurrentHoldings asks the kernel.
func CurrentHoldings() Holdings {
	maps, _ := os.ReadFile("/proc/self/maps")
	return Holdings{
		Pinned:   (number(field("/proc/self/status", "VmPin")) + number(field("/proc/self/status", "VmLck"))) << 10,
		Mappings: int64(strings.Count(string(maps), "/memfd:epbench")), Descriptors: int64(CurrentUsage().Descriptors),
	}
}
