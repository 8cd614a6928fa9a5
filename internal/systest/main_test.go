package systest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"epbench/internal/testenv"
)

// binary is the program under test, built once as the README says.
var binary string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	folder, err := testenv.ProgramFolder()
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	defer testenv.StopWarmPython()
	binary = filepath.Join(folder, "epbench")
	if output, err := exec.Command("go", "build", "-o", binary, "epbench").CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	// A script's background jobs ignore SIGINT, and epbench would inherit that. A handler is not inherited.
	if signal.Ignored(os.Interrupt) {
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
	go progress.printEvery(30 * time.Second)
	if m.Run() != 0 {
		return errors.New("tests failed")
	}
	return nil
}

// TestScripts runs testdata/script. Besides testscript's own commands, there are
//
//	exits CODE PROGRAM ARGS...   run a program, which must exit with this code
//	refused PATTERN ARGS...      epbench must exit 2, saying only one line that matches
func TestScripts(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", "script"),
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(binary)+string(filepath.ListSeparator)+env.Getenv("PATH"))
			env.Setenv("EPBENCH_PROGRESS", "0") // On a busy machine any case may run long.
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "refused": refused},
	})
}

func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits CODE PROGRAM ARGS...")
	}
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

func refused(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 1 {
		ts.Fatalf("usage: refused PATTERN ARGS...")
	}
	exits(ts, false, append([]string{"2", "epbench"}, args[1:]...))
	if !regexp.MustCompile(`\Aepbench: .*(?:` + args[0] + `).*\n\z`).MatchString(ts.ReadFile("stderr")) {
		ts.Fatalf("standard error is not one line that matches %q", args[0])
	}
	if ts.ReadFile("stdout") != "" {
		ts.Fatalf("standard output is not empty")
	}
}

// script returns the path of a file or folder under scripts/.
func script(name string) string { return filepath.Join(testenv.Root(), "scripts", name) }
