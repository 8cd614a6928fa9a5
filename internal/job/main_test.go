package job

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"epbench/mpi"
)

const (
	// taskArgument makes the test binary a lone task. A timeout follows it, and
	// then the name of a body for each run.
	taskArgument = "__task"
	testRanks    = 3
	// short is the timeout of tests that wait for it, and long that of the rest.
	short, long = time.Second, time.Minute
)

// Ranks die with the thread that started them.
func init() { runtime.LockOSThread() }

func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 1 && os.Args[1] == RankArgument:
		exit(failureCode, "%v", ServeRank(func(r *Rank) (Outcome, error) {
			if r.Role == stagesArgument {
				return stagedBody(r, string(r.Input))
			}
			return bodies[string(r.Input)](r)
		}))
	case len(os.Args) > 1 && os.Args[1] == deathNotifierArgument:
		armAndDie()
	case len(os.Args) > 2 && os.Args[1] == stagesArgument:
		serveStages(os.Args[2])
	case len(os.Args) > 2 && os.Args[1] == taskArgument:
		if err := serveTask(os.Args[2], os.Args[3:]); err != nil {
			exit(failureCode, "%v", err)
		}
	default:
		os.Exit(m.Run())
	}
}

// serveTask prints a line for each run.
func serveTask(limit string, names []string) error {
	timeout, err := time.ParseDuration(limit)
	if err != nil {
		return err
	}
	task, err := Join(mpi.Launch{Tasks: 1}, Options{Timeout: timeout})
	if err != nil {
		return err
	}
	task.Hosts = []string{"n0"}
	for _, name := range names {
		fmt.Println(verdict(task.Run(Run{Ranks: []int{testRanks}, Inputs: slices.Repeat([][]byte{[]byte(name)}, testRanks)})))
	}
	if _, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); !errors.Is(err, syscall.ECHILD) {
		return errors.New("a rank was left behind")
	}
	return nil
}

func verdict(results Results, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("ok %s %v", results.Summaries, results.Slowest)
}

// taskCommand leads a process group, so that a test can signal the whole job.
func taskCommand(t *testing.T, timeout time.Duration, names ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), long/2)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "/proc/self/exe", append([]string{taskArgument, timeout.String()}, names...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

func runTask(t *testing.T, timeout time.Duration, names ...string) (verdicts []string, stderr string) {
	t.Helper()
	cmd, chatter := taskCommand(t, timeout, names...), new(bytes.Buffer)
	cmd.Stderr = chatter
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("the task ended with %v:\n%s%s", err, output, chatter)
	}
	return strings.Split(strings.TrimSpace(string(output)), "\n"), chatter.String()
}
