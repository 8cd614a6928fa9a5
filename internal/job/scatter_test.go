package job

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestScatterSharesValuesAndErrors(t *testing.T) {
	said := asTasks(long, func(task *Task) string {
		_, refusal := Scatter(task, func(func()) ([]int, error) { return nil, errors.New("no such file") })
		value, err := Scatter(task, func(func()) ([]int, error) { return []int{10 + task.Index, 0, 30}, nil })
		return fmt.Sprintln(refusal, value, err, task.Broken())
	})
	want := []string{"no such file 10 <nil> false\n", "no such file 0 <nil> false\n", "no such file 30 <nil> false\n"}
	if !slices.Equal(said, want) {
		t.Errorf("got %q, want %q", said, want)
	}
}

func TestScatterOutlastsTheTimeout(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for the timeout")
	}
	t.Parallel()
	for task, said := range asTasks(short, func(task *Task) string {
		return fmt.Sprint(Scatter(task, func(func()) ([]int, error) {
			time.Sleep(short + reportAllowance + short)
			return []int{0, 1, 2}, nil
		}))
	}) {
		if want := fmt.Sprint(task, nil); said != want {
			t.Errorf("task %d got %q, want %q", task, said, want)
		}
	}
}

func TestStuckWorkIsAbandoned(t *testing.T) {
	rank := &Rank{counters: &counters{}, poll: func() error { return nil }}
	_, err := whileWorking(rank, 10*time.Millisecond, func(func()) ([][]byte, error) {
		<-t.Context().Done()
		return nil, nil
	})
	if fmt.Sprint(err) != "task 0 made no progress for 10ms" {
		t.Errorf("got %v", err)
	}
}
