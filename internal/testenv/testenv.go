// Package testenv finds what tests need from the machine. Only tests import it.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Root is the top of the source tree.
func Root() string {
	return root
}

// Tests start in their package's folder, and may leave it later.
var root = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}()

// Missing skips a test for want of something that `make test` installs. In CI
// it fails the test instead.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("needs %s", what)
	}
	t.Skipf("needs %s", what)
}

// Program returns the path of a program, or ends the test as Missing does.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name)
	}
	return path
}

// Built returns the path of something under build/, or ends the test as
// Missing does.
func Built(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Root(), "build", name)
	if _, err := os.Stat(path); err != nil {
		Missing(t, filepath.Join("build", name)+", which `make test` provides")
	}
	return path
}

// Slow skips a test under -short.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("slow")
	}
}
