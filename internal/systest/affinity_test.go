package systest

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

// MPICH reads the machine's topology as it starts, so a hook there binds the task as MVAPICH2 would.
func TestBindingInsideMPIInitIsUndone(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	if runtime.NumCPU() < 2 {
		t.Skip("needs two CPUs")
	}
	folder := t.TempDir()
	hook := filepath.Join(folder, "bind.so")
	compiler := exec.Command(testenv.Program(t, "cc"), "-shared", "-fPIC", "-D_GNU_SOURCE", "-xc", "-o", hook, "-", "-ldl")
	compiler.Stdin = strings.NewReader(`#include <dlfcn.h>
		#include <sched.h>
		#include <sys/stat.h>
		int hwloc_topology_load(void *topology) {
			int (*load)(void *) = dlsym(dlopen("libhwloc.so.15", RTLD_LAZY), "hwloc_topology_load");
			int result = load(topology);
			cpu_set_t one = {0};
			cpu_set_t allowed;
			sched_getaffinity(0, sizeof allowed, &allowed);
			for (int cpu = 0; CPU_COUNT(&one) == 0; cpu++) if (CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &one);
			if (sched_setaffinity(0, sizeof one, &one) == 0) mkdir("` + folder + `/bound", 0700);
			return result;
		}`)
	check(t, compiler.Run())
	c := mpirun(t, mpich, 2)
	bound := only(t, c.behind("env", "LD_PRELOAD="+hook).measure(t, small, brief))
	_, err := os.Stat(filepath.Join(folder, "bound"))
	check(t, err)
	equal(t, "the ranks sharing a CPU", bound.Ranks[0].CPUs == bound.Ranks[1].CPUs, false)
}
