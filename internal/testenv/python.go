package testenv

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"
)

// Python returns an interpreter that has PyTorch for CPUs. The test is slow.
func Python(t testing.TB) string {
	t.Helper()
	Slow(t)
	return Built(t, "torch/bin/python3")
}

// PythonFakes is the folder to put on PYTHONPATH for the stand-ins. See its sitecustomize.py.
func PythonFakes() string { return filepath.Join(Root(), "internal", "fakes", "python") }

// WarmPython returns a program for --python that starts in a fraction of the time, since it forks an
// interpreter that has imported torch. That one stays in the test's namespaces and session, and does not pass on
// how it died. StopWarmPython must end the tests.
func WarmPython(t testing.TB) string {
	t.Helper()
	python := Python(t)
	warm.once.Do(func() { warm.err = startForkServer(python) })
	if warm.err != nil {
		t.Fatal(warm.err)
	}
	return filepath.Join(warm.folder, "python")
}

// StopWarmPython removes what WarmPython made, if anything.
func StopWarmPython() {
	if warm.server != nil {
		_ = warm.server.Kill()
	}
	_ = os.RemoveAll(warm.folder)
}

var warm struct {
	once   sync.Once
	err    error
	folder string
	server *os.Process
}

func startForkServer(python string) (err error) {
	if warm.folder, err = ProgramFolder(); err != nil {
		return err
	}
	program, socket := filepath.Join(PythonFakes(), "forkserver.py"), filepath.Join(warm.folder, "socket")
	client := fmt.Sprintf("#!/bin/sh\nexec %q -I -S %q %q \"$@\"\n", python, program, socket)
	if err := os.WriteFile(filepath.Join(warm.folder, "python"), []byte(client), 0o755); err != nil {
		return err
	}
	cmd := exec.Command(python, "-I", "-u", program, "--serve", socket)
	cmd.Env = append(os.Environ(), "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1")
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the server dies with the thread that starts it
		started <- cmd.Start()
		_ = cmd.Wait()
	}()
	if err := <-started; err != nil {
		return err
	}
	warm.server = cmd.Process
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		return fmt.Errorf("the fork server did not start: %w", err)
	}
	return nil
}
