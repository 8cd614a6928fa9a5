package job

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"epbench/internal/testenv"
)

func TestEachRunEndsWithItsOwnCause(t *testing.T) {
	t.Parallel()
	var names, want []string
	for _, run := range [][2]string{
		{"error", "rank 1 (n0): no route; no luck"},
		{"exit", "rank 1 (n0): exited with status 0 before it had finished"},
		{"kill", "rank 1 (n0): was killed by SIGKILL (if nobody sent it, the node may have run out of memory)"},
	} {
		names, want = append(names, run[0], "collectives"), append(want, run[1], collectivesVerdict)
	}
	if got, _ := runTask(t, long, names...); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestDeadlines(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		body, want string
		slow       bool
	}{
		{"stall", stallVerdict("n0", "n0"), false},
		{"wait for a stopped rank", "rank 2 (n0): stopped responding, and the timeout is 1s", false},
		{"work", emptyVerdict, false},
		{"load", emptyVerdict, true},
		{"step", emptyVerdict, true},
		{"stop", "rank 1 (n0): stopped responding, and the timeout is 1s", true},
	} {
		t.Run(c.body, func(t *testing.T) {
			if c.slow {
				testenv.Slow(t)
			}
			t.Parallel()
			if got, _ := runTask(t, short, c.body); got[0] != c.want {
				t.Errorf("got  %q\nwant %q", got[0], c.want)
			}
		})
	}
}

func stallVerdict(one, two string) string {
	return fmt.Sprintf("no progress within the timeout of 1s, though every rank is alive: "+
		"rank 1 (%[1]s) waits for rank 2 (%[2]s), and rank 2 (%[2]s) waits for rank 1 (%[1]s); check the path between them", one, two)
}

func TestSuspendedJobGoesOn(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	cmd, output := taskCommand(t, short, "suspend"), new(bytes.Buffer)
	cmd.Stdout = output
	pipe, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	chatter := bufio.NewReader(pipe)
	if _, err := chatter.ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	// The ranks stop first and go on last, so the task wakes to no message at all.
	task := cmd.Process.Pid
	for _, step := range []struct {
		pid    int
		signal syscall.Signal
		then   time.Duration
	}{
		{-task, syscall.SIGSTOP, 0},
		{task, syscall.SIGCONT, short / 10},
		{task, syscall.SIGSTOP, 2 * short},
		{task, syscall.SIGCONT, short / 10},
		{-task, syscall.SIGCONT, 0},
	} {
		if err := syscall.Kill(step.pid, step.signal); err != nil {
			t.Error(err)
		}
		time.Sleep(step.then)
	}
	_, _ = io.Copy(io.Discard, chatter)
	if err := cmd.Wait(); err != nil || output.String() != emptyVerdict+"\n" {
		t.Errorf("the job ended with %v: %s", err, output)
	}
}

func TestOutputReachesStandardErrorInWholeLines(t *testing.T) {
	t.Parallel()
	verdicts, stderr := runTask(t, long, "chatter")
	if !slices.Equal(verdicts, []string{emptyVerdict}) {
		t.Errorf("standard output is %.200q", verdicts)
	}
	for rank := range testRanks {
		var got []string
		for line := range strings.Lines(stderr) {
			if text, ok := strings.CutPrefix(line, fmt.Sprintf("[n0 rank %d] ", rank)); ok {
				got = append(got, text)
			}
		}
		if want := []string{"half a line\n", strings.Repeat("x", 10_000) + "\n", "unfinished\n"}; !slices.Equal(got, want) {
			t.Errorf("rank %d said %.40q", rank, got)
		}
	}
}
