package host

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// cgroupsOf lists the folder of each cgroup that a process is in, and of their
// ancestors, whose limits hold too.
func cgroupsOf(membership, root string) (folders []string) {
	for line := range strings.Lines(readLine(membership)) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) != 3 {
			continue
		}
		for path := filepath.Clean("/" + parts[2]); ; path = filepath.Dir(path) {
			folders = append(folders, filepath.Join(root, parts[1], path))
			if path == "/" {
				break
			}
		}
	}
	return folders
}

// number reads the first word of a text, and gives 0 for "max" and the like.
func number(text string) int64 {
	word, _, _ := strings.Cut(text, " ")
	n, _ := strconv.ParseInt(word, 10, 64)
	return n
}

func cpuQuota(cgroups []string) (least float64) {
	for _, folder := range cgroups {
		quota, period, isV2 := strings.Cut(readLine(folder, "cpu.max"), " ")
		if !isV2 {
			quota, period = readLine(folder, "cpu.cfs_quota_us"), readLine(folder, "cpu.cfs_period_us")
		}
		if number(quota) <= 0 || number(period) <= 0 {
			continue
		}
		if cpus := float64(number(quota)) / float64(number(period)); least == 0 || cpus < least {
			least = cpus
		}
	}
	return least
}

func availableMemory(meminfo string, cgroups []string) (bytes int64, limit string) {
	bytes, limit = number(field(meminfo, "MemAvailable"))<<10, "available"
	if bytes == 0 {
		bytes = math.MaxInt64
	}
	for _, folder := range cgroups {
		stat := filepath.Join(folder, "memory.stat")
		// The page cache can be reclaimed, so only anonymous and shared memory count as used.
		most, used := number(readLine(folder, "memory.max")), number(field(stat, "anon"))+number(field(stat, "shmem"))
		if most == 0 {
			most, used = number(readLine(folder, "memory.limit_in_bytes")), number(field(stat, "total_rss"))+number(field(stat, "total_shmem"))
		}
		if most > 0 && most-used < bytes {
			bytes, limit = max(most-used, 0), "left under its cgroup's limit"
		}
	}
	return bytes, limit
}

// Usage is what this process holds.
type Usage struct {
	Resident, Peak int64 // bytes now, and the most so far
	Descriptors    int
}

// CurrentUsage returns this process's Usage.
func CurrentUsage() Usage { return UsageOf(os.Getpid()) }

// UsageOf asks the kernel about a process.
func UsageOf(pid int) Usage {
	bytes := func(key string) int64 { return number(field(procFile(pid, "status"), key)) << 10 }
	descriptors, _ := os.ReadDir(procFile(pid, "fd"))
	return Usage{Resident: bytes("VmRSS"), Peak: bytes("VmHWM"), Descriptors: len(descriptors)}
}

// ForgetPeak starts Usage.Peak afresh, where the kernel allows it.
func ForgetPeak() { _ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0) }

// LockLimit is the bytes that this process may pin, or unix.RLIM_INFINITY.
func LockLimit() uint64 {
	limit := unix.Rlimit{Cur: unix.RLIM_INFINITY}
	_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) // it fails only for an unknown resource
	return limit.Cur
}

// PassesLockLimit says whether this process is privileged to pin more than a limit. It finds out by
// trying, because CAP_IPC_LOCK has no effect inside a user namespace.
func PassesLockLimit(limit uint64) bool {
	const onFault = 1 // MLOCK_ONFAULT: no page is touched
	pages, err := unix.Mmap(-1, 0, int(limit)+os.Getpagesize(), unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(pages) }()
	_, _, errno := unix.Syscall(unix.SYS_MLOCK2, uintptr(unsafe.Pointer(&pages[0])), uintptr(len(pages)), onFault)
	return errno == 0
}

// CheckCMA looks in a file such as /proc/meminfo for a kernel fault that fails
// registrations whatever the limits.
func CheckCMA(meminfo string) error {
	if number(field(meminfo, "CmaFree")) > number(field(meminfo, "CmaTotal")) {
		return errors.New("the kernel has a bug that keeps it from pinning memory (/proc/meminfo shows CmaFree above CmaTotal); try another kernel")
	}
	return nil
}
