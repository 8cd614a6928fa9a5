package nccl

import (
	"os"
	"path/filepath"
	"testing"

	"epbench/internal/dl"
	"epbench/internal/testenv"
)

func expectFound(t *testing.T, want string) {
	t.Helper()
	path, version, err := Find()
	must(t, err)
	if path != want || version != "2.27.3" {
		t.Errorf("found %s at %s, want 2.27.3 at %s", version, path, want)
	}
}

func TestFind(t *testing.T) {
	standIn := testenv.Built(t, "fakes/"+libraryName)
	inProcess := func(name string, test func(*testing.T), env ...string) {
		t.Run(name, func(t *testing.T) { onRanks(t, 1, func(*group) { test(t) }, env...) })
	}
	refused := func(parts ...string) func(*testing.T) {
		return func(t *testing.T) {
			_, _, err := Find()
			expectError(t, err, append(parts, libraryVariable)...)
		}
	}
	inProcess("LoaderPath", func(t *testing.T) { expectFound(t, standIn) }, libraryVariable+"=")
	inProcess("NoFallback", refused("/missing/libnccl.so.2"), libraryVariable+"=/missing/libnccl.so.2")
	inProcess("AnotherLibrary", refused("no symbol ncclGetVersion"), libraryVariable+"=libm.so.6")

	// This also shows that the real library has every call that we use.
	inProcess("Wheel", func(t *testing.T) {
		if _, err := dl.Open(libraryName, dl.Local); err == nil {
			return // the system's own NCCL comes first
		}
		prefix := t.TempDir()
		path := filepath.Join(prefix, "lib/python3.12/site-packages/nvidia/nccl/lib", libraryName)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.Symlink(testenv.Built(t, "nccl/lib/"+libraryName), path))
		t.Setenv("VIRTUAL_ENV", prefix)
		expectFound(t, path)
	}, libraryVariable+"=", "LD_LIBRARY_PATH=", "PYTHONPATH=")
}
