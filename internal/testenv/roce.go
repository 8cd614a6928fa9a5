package testenv

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// A Rig is four guests, n0 to n3, in a ring with soft-RoCE on every port. They
// share /tmp with the test. See scripts/roce-rig.sh.
type Rig struct {
	t      testing.TB
	folder string
}

func rigScript() string { return filepath.Join(Root(), "scripts", "roce-rig.sh") }

// RoCERig gives a test sole use of the rig until it ends: the one at ROCE_RIG,
// or else one that is booted once and ends with this process. So all tests that
// need it are in one package. It ends the test as Slow and Missing do.
func RoCERig(t testing.TB) Rig {
	t.Helper()
	Slow(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("the guests run this machine's programs, on x86-64")
	}
	if os.Geteuid() != 0 || !canMakeNamespaces() {
		Missing(t, "root and the right to make namespaces, for the soft-RoCE guests")
	}
	Program(t, "qemu-system-x86_64")
	Built(t, "roce")
	folder, err := bootRig()
	if err != nil {
		t.Fatal(err)
	}
	lock, err := os.Open(folder)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = lock.Close() })
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		t.Fatal(err)
	}
	return Rig{t, folder}
}

// ProgramFolder makes a folder for programs that guests may run. They start
// about twice as fast outside /tmp, which the guests share and so cannot cache.
func ProgramFolder() (string, error) {
	if folder, err := os.MkdirTemp("/var/tmp", "epbench-test"); err == nil {
		return folder, nil
	}
	return os.MkdirTemp("", "epbench-test")
}

// booted keeps the rig's standard input open. The rig ends when that closes.
var booted *exec.Cmd

var bootRig = sync.OnceValues(func() (folder string, err error) {
	if folder = os.Getenv("ROCE_RIG"); folder != "" {
		return folder, nil
	}
	var log bytes.Buffer
	booted = exec.Command(rigScript(), "up", "sh", "-c", `echo "$ROCE_RIG" && exec cat`)
	booted.Stderr = &log
	if _, err := booted.StdinPipe(); err != nil {
		return "", err
	}
	output, err := booted.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := booted.Start(); err != nil {
		return "", err
	}
	// The script gives up by itself on a boot that hangs.
	if folder, err = bufio.NewReader(output).ReadString('\n'); err != nil {
		err = booted.Wait()
		return "", fmt.Errorf("boot the rig: %w\n%s", err, &log)
	}
	return strings.TrimSpace(folder), nil
})

// RDMADevice names a device on which a test may write from one queue pair to
// another. The system tests run such tests in the rig, and they are skipped
// elsewhere unless TEST_RDMA_DEVICE offers one.
func RDMADevice(t testing.TB) string {
	t.Helper()
	name := os.Getenv("TEST_RDMA_DEVICE")
	if name == "" {
		t.Skip("runs in the soft-RoCE rig")
	}
	return name
}

func (r Rig) argv(words ...string) []string {
	return slices.Concat([]string{"env", "ROCE_RIG=" + r.folder, rigScript()}, words)
}

// MPIRun returns a command that runs the program appended to it as an Open MPI task on each of some guests, such as
// "n0,n1". The program has the same folder but none of the environment: put `env NAME=value` before it. Killing the
// started process kills the program.
func (r Rig) MPIRun(nodes string) []string { return r.argv("mpirun", nodes) }

// Each is MPIRun with no launcher, which starts sooner.
func (r Rig) Each(nodes string) []string { return r.argv("each", nodes) }

// Do runs one of the script's commands, which must succeed, and returns its output.
func (r Rig) Do(words ...string) string {
	r.t.Helper()
	argv := r.argv(words...)
	output, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		r.t.Fatalf("%v: %v\n%s", words, err, output)
	}
	return string(output)
}

// Break is Do for a change to cables, ports or routes, such as "pull", "1", "0".
// The rig is reset when the test ends.
func (r Rig) Break(words ...string) {
	r.t.Helper()
	r.t.Cleanup(func() { r.Do("reset") })
	r.Do(words...)
}
