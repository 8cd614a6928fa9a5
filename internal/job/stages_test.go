package job

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"epbench/internal/device/hostmem"
	"epbench/internal/testenv"
)

// stagesArgument makes the test binary hold three tasks of two ranks, which run
// stagedBody. The failure that is named after it happens to rank 3 in stage 1.
const stagesArgument = "__stages"

// In the second stage task 2 has no rank, and in the third task 0 has none.
var testStages = [][]int{{0, 3, 4}, {0, 1, 3}, {2, 3, 5}}

// stagedBody reports who took part in a collective, whom it has lost, and the stage in which it began.
func stagedBody(r *Rank, failure string) (Outcome, error) {
	if r.counters.deathNotifier.word.Load()&futexWaiters == 0 {
		return Outcome{}, errors.New("its death notifier is not armed")
	}
	for started := r.Stage; ; {
		if r.Rank() == 3 && r.Stage == 1 {
			r.Stepped()
			injectFailure(r, failure)
		}
		parts, err := r.Allgather(fmt.Append(nil, r.Rank()))
		if err != nil {
			return Outcome{}, err
		}
		outcome := Outcome{Summary: fmt.Appendf(nil, "%s started %d", parts, started)}
		for loss, ok := r.NextLoss(); ok; loss, ok = r.NextLoss() {
			outcome.Summary = fmt.Append(outcome.Summary, " lost ", loss)
		}
		if r.Stage+1 == len(testStages) || !slices.Contains(testStages[r.Stage+1], r.Rank()) {
			return outcome, nil
		}
		if err := r.EndStage(outcome); err != nil {
			return Outcome{}, err
		}
	}
}

func injectFailure(r *Rank, failure string) {
	switch failure {
	case "die":
		r.Die(7 * time.Second)
	case "kill":
		_ = raise(syscall.SIGKILL)(r)
	case "stop":
		_ = raise(syscall.SIGSTOP)(r)
	}
}

func serveStages(failure string) {
	said := asTasks(2*short, func(task *Task) (text string) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		all, err := task.RunStages(Run{Ranks: []int{2, 2, 2}, Role: stagesArgument, Inputs: slices.Repeat([][]byte{[]byte(failure)}, 2)}, testStages)
		for _, results := range all {
			for rank, summary := range results.Summaries {
				if len(summary) > 0 {
					text += fmt.Sprintf("%d: %s\n", rank, summary)
				}
			}
		}
		return text + fmt.Sprintln(err)
	})
	_, _ = os.Stdout.WriteString(strings.Join(said, ""))
}

func TestStages(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const (
		first     = "0: [0   3 4 ] started 0\n3: [0   3 4 ] started 0\n4: [0   3 4 ] started 0\n"
		whole     = "0: [0 1  3  ] started 0\n1: [0 1  3  ] started 1\n3: [0 1  3  ] started 0\n"
		afterLoss = "0: [0 1    ] started 0 lost %[1]s\n1: [0 1    ] started 1 lost %[1]s\n"
		last      = "2: [  2 3  5] started 2\n3: [  2 3  5] started %d\n5: [  2 3  5] started 2\n"
	)
	sessionEnd := func(err string) string { return strings.Repeat(err+"\n", testRanks) }
	unplanned := first + fmt.Sprintf(afterLoss, "{3 1 false 0s}")
	for failure, want := range map[string]string{
		"none": first + whole + fmt.Sprintf(last, 0) + sessionEnd("<nil>"),
		"die":  first + fmt.Sprintf(afterLoss, "{3 1 true 7s}") + fmt.Sprintf(last, 2) + sessionEnd("<nil>"),
		"kill": unplanned + sessionEnd("rank 3 (n1): was killed by SIGKILL (if nobody sent it, the node may have run out of memory)"),
		"stop": unplanned + sessionEnd("rank 3 (n1): stopped responding, and the timeout is 2s"),
	} {
		t.Run(failure, func(t *testing.T) {
			t.Parallel()
			cmd := taskCommand(t, 0)
			cmd.Args = []string{cmd.Args[0], stagesArgument, failure}
			if got, err := cmd.CombinedOutput(); err != nil || string(got) != want {
				t.Errorf("got %v and\n%s\nwant\n%s", err, got, want)
			}
		})
	}
}

// The process is not reaped meanwhile, so only the kernel can have told.
func TestDeathIsNoticedBeforeReaping(t *testing.T) {
	t.Parallel()
	page, err := hostmem.AllocShared(countersStride)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = page.Free() }()
	cmd, k := taskCommand(t, 0), &countersAt(page, 0).deathNotifier
	cmd.Args, cmd.Stdin = []string{cmd.Args[0], deathNotifierArgument}, bytes.NewReader(page.Handle())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = cmd.Wait() }()
	heard := make(chan string, 1)
	defer k.listen(cmd.Process.Pid, func(status syscall.WaitStatus) { heard <- describeDeath(status).Text })()
	select {
	case death := <-heard:
		if !strings.HasPrefix(death, "was killed by SIGKILL") {
			t.Errorf("the process %s", death)
		}
	case <-time.After(long / 3):
		t.Error("the deathNotifier never rang")
	}
}

const deathNotifierArgument = "__death-notifier"

func armAndDie() {
	handle, _ := io.ReadAll(os.Stdin)
	if page, err := hostmem.Import(handle); err == nil {
		countersAt(page, 0).deathNotifier.arm()
		_ = raise(syscall.SIGKILL)(nil)
	}
}
