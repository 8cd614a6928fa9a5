//go:build dist

// Compiling twice more takes minutes, so only `make test-dist` does.

package systest

import (
	"debug/elf"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"epbench/internal/testenv"
	"epbench/internal/version"
)

func TestDist(t *testing.T) {
	qemu, dist := testenv.Program(t, "qemu-aarch64"), t.TempDir()
	outputOf(t, script("dist.sh"), dist)
	equal(t, "archives that match their checksums", strings.Count(outputOf(t, "env", "-C", dist, "sha256sum", "-c", "SHA256SUMS"), ": OK\n"), 2)

	unpack := func(architecture string) (program string) {
		folder := filepath.Join(dist, fmt.Sprintf("epbench-%s-linux-%s", version.Number, architecture))
		outputOf(t, "tar", "-C", dist, "-xf", folder+".tar.gz")
		scripts, _ := filepath.Glob(filepath.Join(folder, "scripts", "batch", "*.sbatch"))
		equal(t, "batch scripts", len(scripts), 4)
		program = filepath.Join(folder, "epbench")
		wantOnlyOldGlibc(t, openELF(t, program))
		return program
	}
	only(t, command{program: unpack("amd64")}.measure(t, small, brief))
	glibc := testenv.Built(t, "gcc-arm64/aarch64-conda-linux-gnu/sysroot")
	matches(t, outputOf(t, qemu, "-L", glibc, unpack("arm64"), "version"), `\Aepbench `+version.Number)
}

func wantOnlyOldGlibc(t *testing.T, program *elf.File) {
	t.Helper()
	libraries, err := program.ImportedLibraries()
	check(t, err)
	for _, library := range libraries {
		matches(t, library, `^(lib(c|m|dl|pthread|resolv|rt)|ld-linux-.*)\.so\.\d$`)
	}
	symbols, err := program.ImportedSymbols()
	check(t, err)
	for _, symbol := range symbols {
		var minor int
		if _, err := fmt.Sscanf(symbol.Version, "GLIBC_2.%d", &minor); err == nil && minor > 28 {
			t.Errorf("%s needs %s", symbol.Name, symbol.Version)
		}
	}
	for _, tag := range []elf.DynTag{elf.DT_RPATH, elf.DT_RUNPATH} {
		if paths, _ := program.DynString(tag); paths != nil {
			t.Errorf("%v is %v", tag, paths)
		}
	}
}
