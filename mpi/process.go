package mpi

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A process is one of this task's ancestors.
type process struct {
	program string // path, with links resolved
	args    []string
	cores   int // how many it may run on
}

var launcherPrograms = []string{
	"orterun", "orted", "prterun", "prted", "prte",
	"hydra_pmi_proxy", "hydra_bstrap_proxy", "mpiexec.hydra", "mpiexec", "mpirun",
}

// launcherProcesses returns the ancestors that belong to an mpirun, nearest
// first. Wrapper scripts and profilers may sit between them and this process.
func launcherProcesses() []process {
	var found []process
	for pid := os.Getppid(); pid > 0; pid = parentOf(pid) {
		program, err := os.Readlink(procFile(pid, "exe"))
		if err != nil || !slices.Contains(launcherPrograms, filepath.Base(program)) {
			continue
		}
		commandLine, _ := os.ReadFile(procFile(pid, "cmdline")) // unreadable is as good as empty
		found = append(found, process{program, strings.Split(string(commandLine), "\x00"), coresOf(pid)})
	}
	return found
}

// parentOf returns 0 where there is none, or no way to tell.
func parentOf(pid int) int {
	stat, err := os.ReadFile(procFile(pid, "stat"))
	if err != nil {
		return 0
	}
	// "pid (name) state parent ...", and the name may hold anything.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) < 2 {
		return 0
	}
	parent, _ := strconv.Atoi(string(fields[1]))
	return parent
}

func procFile(pid int, name string) string {
	return filepath.Join("/proc", strconv.Itoa(pid), name)
}

func ownCores() int { return coresOf(os.Getpid()) }

// coresOf returns 0 where there is no way to tell.
func coresOf(pid int) int {
	var set unix.CPUSet
	if unix.SchedGetaffinity(pid, &set) != nil {
		return 0
	}
	return set.Count()
}
