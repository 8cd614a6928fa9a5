package host

import (
	"fmt"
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

// HoldingsOf asks the kernel about a process.
func HoldingsOf(pid int) Holdings {
	maps, _ := os.ReadFile(procFile(pid, "maps"))
	return Holdings{
		Pinned:   (number(field(procFile(pid, "status"), "VmPin")) + number(field(procFile(pid, "status"), "VmLck"))) << 10,
		Mappings: int64(strings.Count(string(maps), "/memfd:epbench")), Descriptors: int64(UsageOf(pid).Descriptors),
	}
}

func procFile(pid int, name string) string {
	// /proc may belong to another PID namespace, where only "self" finds this process.
	if pid == os.Getpid() {
		return "/proc/self/" + name
	}
	return fmt.Sprintf("/proc/%d/%s", pid, name)
}
