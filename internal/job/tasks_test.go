package job

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"epbench/internal/testenv"
)

type letter struct {
	from int
	text []byte
}

// A memoryLink joins tasks that are goroutines.
type memoryLink struct {
	link
	index int
	boxes []chan letter
}

func (l memoryLink) Send(to int, text []byte) error {
	l.boxes[to] <- letter{l.index, text}
	return nil
}

func (l memoryLink) Receive() (from int, text []byte, ok bool, err error) {
	select {
	case m := <-l.boxes[l.index]:
		return m.from, m.text, true, nil
	default:
		return 0, nil, false, nil
	}
}

func (memoryLink) Busy() bool { return false }

// asTasks runs each on testRanks tasks at once, and returns what they say.
func asTasks(timeout time.Duration, each func(*Task) string) []string {
	boxes, said := make([]chan letter, testRanks), make([]string, testRanks)
	for i := range boxes {
		boxes[i] = make(chan letter, 1<<14)
	}
	var tasks sync.WaitGroup
	for i := range boxes {
		task := &Task{Index: i, Count: testRanks, Hosts: []string{"n0", "n1", "n2"}, link: memoryLink{index: i, boxes: boxes}, timeout: timeout}
		tasks.Go(func() { said[i] = each(task) })
	}
	tasks.Wait()
	return said
}

func runInside(t *Task, body Body) string {
	return verdict(t.Run(Run{Ranks: slices.Repeat([]int{1}, t.Count), Inside: body}))
}

func expectAll(t *testing.T, said []string, want string) {
	t.Helper()
	for task, got := range said {
		if got != want {
			t.Errorf("task %d: got %q\nwant %q", task, got, want)
		}
	}
}

func TestResultsGatherOnTaskZero(t *testing.T) {
	t.Parallel()
	said := asTasks(long, func(task *Task) string { return runInside(task, collectives) })
	expectAll(t, said[:1], collectivesVerdict)
	expectAll(t, said[1:], verdict(Results{}, nil))
}

func TestSessionsDoNotMix(t *testing.T) {
	t.Parallel()
	expectAll(t, asTasks(long, func(task *Task) string {
		for round := range 20 {
			got, err := Allgather(task, round+task.Index)
			if err != nil || !slices.Equal(got, []int{round, round + 1, round + 2}) {
				return fmt.Sprint("round ", round, ": ", got, err)
			}
		}
		return ""
	}), "")
}

func TestEveryTaskLearnsTheSameCause(t *testing.T) {
	t.Parallel()
	expectAll(t, asTasks(long, func(task *Task) string {
		return fmt.Sprint(runInside(task, bodies["error"]), ", broken: ", task.Broken())
	}), "rank 1 (n1): no route; no luck, broken: true")
}

func TestStallAcrossTasksNamesThePair(t *testing.T) {
	t.Parallel()
	expectAll(t, asTasks(short, func(task *Task) string { return runInside(task, bodies["stall"]) }), stallVerdict("n1", "n2"))
}

func TestSilentTaskIsNamed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	woken := make(chan struct{})
	expectAll(t, asTasks(short, func(task *Task) string {
		if task.Index == 0 {
			defer close(woken)
		}
		return runInside(task, func(r *Rank) (Outcome, error) {
			_, err := r.Allgather(nil)
			if r.Rank() == 2 {
				<-woken
			}
			return Outcome{}, errors.Join(err, waitFor(r, 2))
		})
	})[:2], "rank 2 (n2): stopped responding, and the timeout is 1s")
}

// Between runs a task reaps its ranks, and task 0 writes the record.
func TestTaskThatBeginsLateIsNotBlamed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, late := range []int{0, 2} {
		said := asTasks(short, func(task *Task) string {
			if task.Index == late {
				time.Sleep(3 * short / 2)
			}
			return runInside(task, collectives)
		})
		expectAll(t, said[:1], collectivesVerdict)
	}
}
