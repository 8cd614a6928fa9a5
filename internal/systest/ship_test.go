package systest

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

// outputOf runs a program that must succeed.
func outputOf(t *testing.T, argv ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", argv, err, output)
	}
	return string(output)
}

func openELF(t *testing.T, path string) *elf.File {
	t.Helper()
	file, err := elf.Open(path)
	check(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// It runs alone, since compiling would take the cores from tests with deadlines.
func TestStaticBuild(t *testing.T) {
	testenv.Slow(t)
	mpich.Tool(t, "mpirun")
	program := filepath.Join(t.TempDir(), "epbench-static")
	outputOf(t, script("build-static.sh"), program)
	equal(t, "being static", openELF(t, program).Section(".dynamic") == nil, true)
	static := func(c command) command {
		c.program = program
		return c
	}

	for name, launch := range map[string]func(*testing.T) command{
		"mpirun": func(t *testing.T) command { return mpirun(t, mpich, 2) },
		"srun":   func(t *testing.T) command { return srun(t, "", "-N2 --mpi=pmi2") },
	} {
		parallel(t, name, func(t *testing.T) {
			records := static(launch(t)).measure(t, small, brief, "--device=cpu --transport=mpi,auto")
			equal(t, "records", len(records), 2)
			for _, r := range records {
				equal(t, "ranks", r.World.Ranks, 2)
				equal(t, "joined by", r.World.Join, "mpi")
				equal(t, "having checked", r.Verified.Checked > 0, true)
				matches(t, r.System.Libraries["mpi"].Path, "linked into")
			}
		})
	}
	parallel(t, "another MPI's launcher", func(t *testing.T) {
		matches(t, static(mpirun(t, openMPI, 2)).run(t, "--transport=mpi").wantExit(2).complaint(), `Open MPI's mpirun; use the other build, epbench`)
	})
	parallel(t, "shared libraries", func(t *testing.T) {
		for _, flag := range []string{"--transport=nixl", "--device=cuda"} {
			j := static(alone).run(t, flag)
			matches(t, j.complaint(), `use the other build, epbench`)
			equal(t, "having failed", j.exitCode() != 0, true)
		}
	})
}

func TestInstallWithCompletion(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	prefix := filepath.Join(t.TempDir(), "my tools")
	outputOf(t, "env", "HOME="+filepath.Dir(prefix), script("install.sh"), "~/"+filepath.Base(prefix), binary) // as zsh passes PREFIX=~/…
	only(t, command{program: filepath.Join(prefix, "bin", "epbench")}.measure(t, small, brief))
	_, err := os.Stat(filepath.Join(prefix, "share", "epbench", "docs", "usage.md"))
	check(t, err)
	_, err = os.Stat(filepath.Join(prefix, "share", "epbench", "scripts", "gpu-check.sh"))
	check(t, err)

	const press = `. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _epbench_complete; echo "${COMPREPLY[*]}"`
	for typed, want := range map[string]string{
		"doc":                "doctor",
		"--exp":              "--experts-per-rank --experts --expert-map",
		"doctor --sy":        "--sysfs",
		"doctor --hid":       "",
		"--mode = co":        "combine control",
		"--dtype b":          "bf16",
		"--mode = ring --ho": "--hops",
		"--mode ring --ho":   "--hops",
		"--verify e":         "ends each",
		"completion z":       "zsh",
		"--dump d":           "",
		"ring pl":            "plan",
		"ring plan --inven":  "--inventory",
	} {
		argv := []string{"bash", "-c", press, filepath.Join(prefix, "share/bash-completion/completions/epbench"), "epbench"}
		equal(t, "what bash makes of "+typed, strings.TrimSpace(outputOf(t, append(argv, strings.Fields(typed)...)...)), want)
	}

	home := "HOME=" + t.TempDir()
	for typed, want := range map[string]string{"--hid": `\A--hidden\t`, "--sync b": `\Abarrier\b`, "--output doc.g": `\Adoc\.go\b`} {
		matches(t, outputOf(t, "env", home, testenv.Program(t, "fish"), "-c", `source $argv[1]; complete -C "epbench $argv[2]"`, "--",
			filepath.Join(prefix, "share/fish/vendor_completions.d/epbench.fish"), typed), want)
	}
	const pressInZsh = `zmodload zsh/zpty; zpty shell zsh -fi
		zpty -w shell "fpath=(${(q)0} \$fpath); autoload -U compinit; compinit -u -D"
		zpty -w -n shell $'epbench doctor --sy\t'; zpty -r -m shell screen '*--sysfs*'`
	outputOf(t, "env", home, "timeout", "30", testenv.Program(t, "zsh"), "-fc", pressInZsh, filepath.Join(prefix, "share/zsh/site-functions"))
}
