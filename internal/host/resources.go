package host

import (
	"fmt"
	"os"
	"strings"
)

// Resources are the kernel resources that a process's buffers and connections use.
type Resources struct {
	// Pinned is the bytes that cannot be paged out, as those registered with a NIC.
	Pinned int64
	// Mappings counts the mappings of memory that ranks share, this rank's own included.
	Mappings, Descriptors int64
}

// ResourcesOf asks the kernel about a process.
func ResourcesOf(pid int) Resources {
	maps, _ := os.ReadFile(procFile(pid, "maps"))
	return Resources{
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
