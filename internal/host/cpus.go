package host

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// mostCPUs is the largest machine that Linux can be built for.
const mostCPUs = 8192

func allowedCPUs(pid int) (cpus []int, err error) {
	set := unix.NewCPUSet(mostCPUs)
	if err := unix.SchedGetaffinityDynamic(pid, set); err != nil {
		return nil, err
	}
	for cpu := range mostCPUs {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// launcherCPUs returns the CPUs of the nearest ancestor that is not a wrapper
// script bound along with this task.
func launcherCPUs(own []int) []int {
	for pid := os.Getppid(); pid > 1; pid = int(number(field(fmt.Sprintf("/proc/%d/status", pid), "PPid"))) {
		if cpus, err := allowedCPUs(pid); err == nil && len(cpus) > len(own) {
			return cpus
		}
	}
	return own
}

// Pin keeps the calling thread, and threads that it starts, on some CPUs. The
// returned function undoes that.
func Pin(cpus []int) (undo func(), err error) {
	before, set := unix.NewCPUSet(mostCPUs), unix.NewCPUSet(mostCPUs)
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	if err := errors.Join(unix.SchedGetaffinityDynamic(0, before), unix.SchedSetaffinityDynamic(0, set)); err != nil {
		return nil, fmt.Errorf("pin to CPUs %v: %w", cpus, err)
	}
	return func() { _ = unix.SchedSetaffinityDynamic(0, before) }, nil
}

// ParseCPUList reads the kernel's "0-3,8". It passes over what it cannot read.
func ParseCPUList(list string) (cpus []int) {
	for run := range strings.SplitSeq(strings.TrimSpace(list), ",") {
		low, high, isRange := strings.Cut(run, "-")
		if !isRange {
			high = low
		}
		first, errFirst := strconv.Atoi(low)
		last, errLast := strconv.Atoi(high)
		for cpu := first; errFirst == nil && errLast == nil && cpu <= min(last, mostCPUs-1); cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

func coresOf(sysfs string, cpus []int) map[int]int {
	cores := make(map[int]int, len(cpus))
	for _, cpu := range cpus {
		siblings := ParseCPUList(readLine(sysfs, "devices/system/cpu", fmt.Sprint("cpu", cpu), "topology/thread_siblings_list"))
		cores[cpu] = slices.Min(append(siblings, cpu))
	}
	return cores
}

// ShareCPUs divides a machine among ranks, given the CPUs that each may use and
// each CPU's core. Ranks that may use the same CPUs split them into equal runs,
// of whole cores if there are enough. A rank keeps a run and not one CPU, so
// that the kernel can still move it away from another job. Where ranks
// outnumber their CPUs, they all keep all of them.
func ShareCPUs(allowed [][]int, coreOf map[int]int) [][]int {
	alike := map[string][]int{}
	for rank, cpus := range allowed {
		key := fmt.Sprint(cpus)
		alike[key] = append(alike[key], rank)
	}
	shares := slices.Clone(allowed)
	for _, ranks := range alike {
		units := groupByCore(allowed[ranks[0]], coreOf)
		if len(units) < len(ranks) {
			units = slices.Collect(slices.Chunk(slices.Concat(units...), 1))
		}
		if len(units) < len(ranks) {
			continue
		}
		for i, rank := range ranks {
			shares[rank] = slices.Concat(units[i*len(units)/len(ranks) : (i+1)*len(units)/len(ranks)]...)
			slices.Sort(shares[rank])
		}
	}
	return shares
}

func groupByCore(cpus []int, coreOf map[int]int) (cores [][]int) {
	cpus = slices.SortedStableFunc(slices.Values(cpus), func(a, b int) int { return cmp.Compare(coreOf[a], coreOf[b]) })
	for i, cpu := range cpus {
		if i == 0 || coreOf[cpu] != coreOf[cpus[i-1]] {
			cores = append(cores, nil)
		}
		cores[len(cores)-1] = append(cores[len(cores)-1], cpu)
	}
	return cores
}

// UnsharedRanks is the most ranks that can each have a CPU, or a core, to themselves,
// given those that each may use. It is a maximum matching.
func UnsharedRanks(allowed [][]int) (matched int) {
	holder := map[int]int{}
	var assign func(rank int, tried map[int]bool) bool
	assign = func(rank int, tried map[int]bool) bool {
		for _, cpu := range allowed[rank] {
			if tried[cpu] {
				continue
			}
			tried[cpu] = true
			if other, taken := holder[cpu]; !taken || assign(other, tried) {
				holder[cpu] = rank
				return true
			}
		}
		return false
	}
	for rank := range allowed {
		if assign(rank, map[int]bool{}) {
			matched++
		}
	}
	return matched
}
