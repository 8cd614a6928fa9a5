// Package host says what a node has, and how ranks can share it.
package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A Machine is a node as one task sees it.
type Machine struct {
	Name string
	// SlurmName is the node's name in Slurm, under srun.
	SlurmName string
	// Kernel is the same in containers and namespaces that share cores and memory.
	Kernel   string
	CPUModel string
	// Namespaces names the task's user and PID namespaces, which decide whose /proc it can open.
	Namespaces string
	// CPUs are those that the task may run on, and Cores gives each one's core,
	// as the lowest CPU of that core.
	CPUs  []int
	Cores map[int]int
	// CPUQuota is how many CPUs' worth of time its cgroup allows; 0 for no limit.
	CPUQuota float64
	// Memory is the bytes that can still be used, and MemoryLimit what sets that.
	Memory      int64
	MemoryLimit string
}

// Inspect looks at this process's node. With unbind, it first leaves the cores
// that its launcher bound it to, for all that the launcher itself may use.
func Inspect(unbind bool) (Machine, error) {
	name, err := os.Hostname()
	if err != nil {
		return Machine{}, fmt.Errorf("read the host's name: %w", err)
	}
	m := Machine{Name: name, Kernel: readLine("/proc/sys/kernel/random/boot_id"), CPUModel: field("/proc/cpuinfo", "model name")}
	m.SlurmName = os.Getenv("SLURMD_NODENAME")
	if m.Kernel == "" {
		m.Kernel = name
	}
	for _, kind := range []string{"user", "pid"} {
		namespace, _ := os.Readlink("/proc/self/ns/" + kind) // a kernel without that kind has no file
		m.Namespaces += namespace
	}
	if m.CPUs, err = allowedCPUs(0); err != nil {
		return m, fmt.Errorf("read the CPU affinity: %w", err)
	}
	if unbind {
		m.CPUs = launcherCPUs(m.CPUs)
	}
	m.Cores = coresOf("/sys", m.CPUs)
	groups := cgroupsOf("/proc/self/cgroup", "/sys/fs/cgroup")
	m.CPUQuota = cpuQuota(groups)
	m.Memory, m.MemoryLimit = availableMemory("/proc/meminfo", groups)
	return m, nil
}

// readLine returns a small file's text, or nothing if it cannot be read.
func readLine(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(text))
}

// field returns what follows a key in a file of "key: value" or "key value" lines.
func field(path, key string) string {
	for line := range strings.Lines(readLine(path)) {
		if rest, ok := strings.CutPrefix(line, key); ok && strings.IndexAny(rest, ": \t") == 0 {
			return strings.Trim(rest, ": \t\n")
		}
	}
	return ""
}
