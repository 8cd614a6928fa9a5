package mpi

import (
	"path/filepath"
	"slices"
	"strings"
)

// Open MPI's parameters that ask for a binding, and those that may imply one.
// Version 4 passes its flags on in these.
var (
	bindingParameters = []string{
		"hwloc_base_binding_policy", "hwloc_base_cpu_set", "hwloc_base_cpu_list", "hwloc_base_slot_list",
		"hwloc_base_bind_to_core", "hwloc_base_bind_to_socket", "rmaps_base_cpus_per_proc", "rmaps_base_cpus_per_rank",
		"orte_rankfile", "rmaps_rank_file_path", "hwloc_default_binding_policy", "hwloc_default_cpu_list",
	}
	mappingParameters = []string{"rmaps_base_mapping_policy", "rmaps_default_mapping_policy"}
)

// Version 5 leaves its flags only on mpirun's command line.
var (
	bindingFlags = []string{
		"bind-to", "bindto", "bind-to-core", "bind-to-socket", "cpu-set", "cpu-list",
		"cpus-per-proc", "cpus-per-rank", "rankfile", "rf",
	}
	mappingFlags    = []string{"map-by", "mapby"}
	bindingWrappers = []string{"taskset", "numactl", "hwloc-bind"}
)

// boundByDefault says whether Open MPI bound a task that now has this many
// cores, though nobody asked for a binding.
func boundByDefault(env environment, cores int, launchers []process) bool {
	narrowed := len(launchers) > 0 && 0 < cores && cores < launchers[0].cores
	if !narrowed && !env.has("OMPI_MCA_orte_bound_at_launch") {
		return false
	}
	return !environmentAsksForBinding(env) && !slices.ContainsFunc(launchers, commandAsksForBinding)
}

func environmentAsksForBinding(env environment) bool {
	for _, prefix := range []string{"OMPI_MCA_", "PRTE_MCA_"} {
		for _, name := range slices.Concat(bindingParameters, mappingParameters) {
			if env.has(prefix+name) && asksForBinding(name, env(prefix+name)) {
				return true
			}
		}
	}
	return false
}

func commandAsksForBinding(launcher process) bool {
	for i, arg := range launcher.args {
		name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !joined && i+1 < len(launcher.args) {
			value = launcher.args[i+1]
		}
		if asksForBinding(name, value) || slices.Contains(bindingWrappers, filepath.Base(arg)) {
			return true
		}
	}
	return false
}

func asksForBinding(name, value string) bool {
	if slices.Contains(mappingParameters, name) || slices.Contains(mappingFlags, name) {
		return placesOnCores(value)
	}
	return slices.Contains(bindingParameters, name) || slices.Contains(bindingFlags, name)
}

// placesOnCores tells a mapping such as ppr:1:numa or slot:pe=4, which picks
// cores, from one such as ppr:1:node, which only picks nodes.
func placesOnCores(mapping string) bool {
	for part := range strings.SplitSeq(strings.ToLower(mapping), ":") {
		switch name, _, _ := strings.Cut(part, "="); name {
		case "pe", "pe-list", "rankfile", "hwthread", "core", "l1cache", "l2cache", "l3cache", "numa", "socket", "package":
			return true
		}
	}
	return false
}
