package systest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"epbench/internal/testenv"
	"epbench/report"
)

const (
	overNIXL = "--transport=nixl"
	raiseLo  = "PATH=$PATH:/usr/sbin:/sbin ip link set lo up"
)

// withNIXL names the wheel and keeps it on loopback. The settings override
// those, and the launcher's. The sysfs is empty, whatever NICs the machine has.
func (c command) withNIXL(t *testing.T, settings ...string) command {
	t.Helper()
	return c.behind("env", "EPBENCH_NIXL_LIB="+testenv.NIXL(t), "UCX_NET_DEVICES=lo", "EPBENCH_SYSFS="+t.TempDir()).behind(settings...)
}

// launchersOfNIXL start two ranks over it.
var launchersOfNIXL = []setup{{nil, "nixl"}, {&mpich, "nixl"}, {&openMPI, "nixl"}}

// measureOnLoopback also returns the bytes that crossed a network of the run's own.
func (c command) measureOnLoopback(t *testing.T, flags ...string) (r report.Record, bytes float64) {
	t.Helper()
	folder := t.TempDir()
	counting := c.within("sh", "-c", `"$@" && cat /proc/net/dev >"$0"`, filepath.Join(folder, "counters"))
	r = only(t, counting.within(unshare(t, "--net", raiseLo)...).measure(t, append(flags, "--no-diagnosis")...))
	_, counters, _ := strings.Cut(readText(folder, "counters"), "lo:")
	_, err := fmt.Sscan(counters, &bytes)
	check(t, err)
	return r, bytes
}

// makeSysfs builds a tree from "folder/", "file=text" and "link>target".
func makeSysfs(t *testing.T, entries ...string) string {
	t.Helper()
	root := t.TempDir()
	for _, entry := range entries {
		name, text, isFile := strings.Cut(entry, "=")
		name, target, isLink := strings.Cut(name, ">")
		path := filepath.Join(root, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		switch {
		case isFile:
			check(t, os.WriteFile(path, []byte(text+"\n"), 0o644))
		case isLink:
			check(t, os.Symlink(filepath.Join(root, target), path))
		default:
			check(t, os.MkdirAll(path, 0o755))
		}
	}
	return root
}

var efaHost = []string{"class/net/efa0/"}

// rdmaDevice gives the entries of makeSysfs for a device with one active port.
func rdmaDevice(name, driver string) []string {
	folder, drivers := "class/infiniband/"+name, "bus/pci/drivers/"+driver
	return []string{drivers + "/", folder + "/device/driver>" + drivers, folder + "/ports/1/state=4: ACTIVE"}
}

// withEach gives a variable the value at each task's index.
func (c command) withEach(variable string, values ...string) command {
	for task, value := range values {
		c.env = append(slices.Clip(c.env), "TEST_"+variable+strconv.Itoa(task)+"="+value)
	}
	return c.behind(afterShell(fmt.Sprintf(`export %s="$(printenv TEST_%[1]s%s)"`, variable, taskNumber))...)
}

// onTwoNodes has a task on each of the hosts a and b.
func onTwoNodes(t *testing.T, settings ...string) command {
	t.Helper()
	return mpirun(t, mpich, 2).onHosts(t, "a", "b").withNIXL(t, settings...)
}

// pathsOf spells the transports inside and between nodes, and NIXL's backend.
func pathsOf(r report.Record) string {
	return r.System.InsideNode + "/" + r.System.BetweenNodes + "/" + r.System.NIXLBackend
}

func warningsOf(r report.Record) string { return strings.Join(r.Warnings, "\n") }
