package mpi

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"epbench/internal/testenv"
)

// The tests run this binary again under mpirun, where it plays a scenario.
const (
	scenarioFlag = "-scenario"
	passed       = "scenario passed"
	refusedCode  = 3 // the exit code when Open fails
	patience     = 40 * time.Second
)

// A scenario runs in every task, and fails by calling expect or must.
var scenarios = map[string]func(*World){
	"describe":        describe,
	"abort":           abortFromLastTask,
	"abort-elsewhere": abortWhileMainThreadWaits,
	"open-twice":      openTwice,
	"linger":          func(*World) { linger = 300 * time.Millisecond },
	"fault":           recoverFromFault,
	"exchange":        exchangeMessages,
	"largest":         sendLargestMessage,
	"unread":          leaveMessagesUnread,
	"bad-messages":    sendBadMessages,
	"stopped":         outliveStoppedSenders,
	"batch":           exchangeBatches,
	"batch-allocs":    countBatchAllocations,
	"batch-errors":    provokeBatchErrors,
	"batch-reset":     resetUnfinishedBatch,
}

// linger is how long task 0 stays after Finalize.
var linger time.Duration

func init() { runtime.LockOSThread() }

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == scenarioFlag {
		play(scenarios[os.Args[2]])
		return
	}
	m.Run()
}

func play(scenario func(*World)) {
	launch, err := Detect()
	must(err)
	w, err := Open(launch)
	if err != nil {
		fmt.Println("refused:", err)
		os.Exit(refusedCode)
	}
	scenario(w)
	must(w.Finalize())
	_, _, _, err = w.Receive()
	expect(err != nil && w.Send(0, nil) != nil, "messages still work after Finalize")
	if w.Rank() == 0 {
		time.Sleep(linger)
	}
	fmt.Println(passed)
}

func expect(ok bool, format string, args ...any) {
	if !ok {
		panic(fmt.Sprintf(format, args...))
	}
}

func must(err error) { expect(err == nil, "%v", err) }

func expectError(err error, text string) {
	expect(err != nil && strings.Contains(err.Error(), text) && !strings.Contains(err.Error(), "\n"),
		"got error %q, want one line with %q", err, text)
}

func eventually(what string, done func() bool) {
	for start := time.Now(); !done(); time.Sleep(50 * time.Microsecond) {
		expect(time.Since(start) < patience/2, "gave up waiting for %s", what)
	}
}

func forEachMPI(t *testing.T, test func(*testing.T, testenv.MPI)) {
	for _, m := range testenv.MPIs() {
		t.Run(m.Name, func(t *testing.T) { test(t, m) })
	}
}

func mpiNamed(name string) testenv.MPI {
	all := testenv.MPIs()
	return all[slices.IndexFunc(all, func(m testenv.MPI) bool { return m.Name == name })]
}

// launch runs a scenario. before goes between mpirun and the program.
func launch(t *testing.T, m testenv.MPI, tasks int, scenario string, before ...string) (output string, code int) {
	t.Helper()
	return playUnder(t, append(m.Argv(t, tasks), before...), scenario)
}

func playUnder(t *testing.T, prefix []string, scenario string) (output string, code int) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	argv := slices.Concat(prefix, []string{self, scenarioFlag, scenario})
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that mpirun ends its tasks
	cmd.WaitDelay = 5 * time.Second
	out, err := cmd.CombinedOutput()
	if ctx.Err() != nil || cmd.ProcessState == nil {
		t.Fatalf("%s did not finish: %v\n%s", scenario, err, out)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

// pass runs a scenario that every task must get through.
func pass(t *testing.T, m testenv.MPI, tasks int, scenario string, before ...string) (output string) {
	t.Helper()
	output, code := launch(t, m, tasks, scenario, before...)
	if code != 0 || strings.Count(output, passed) != tasks {
		t.Fatalf("%s exited with %d:\n%s", scenario, code, output)
	}
	return output
}

func passEverywhere(t *testing.T, tasks int, scenario string) {
	forEachMPI(t, func(t *testing.T, m testenv.MPI) { pass(t, m, tasks, scenario) })
}

func wantText(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

// variables makes an environment from "A=1 B=2".
func variables(text string) environment {
	values := map[string]string{}
	for field := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(field, "=")
		values[name] = value
	}
	return func(name string) string { return values[name] }
}
