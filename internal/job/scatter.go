package job

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// Scatter gives each task its element of what produce returns on task 0, or
// the same error, after which the job can go on. Produce may take any time, so
// long as it calls progress within each timeout.
func Scatter[T any](t *Task, produce func(progress func()) ([]T, error)) (value T, err error) {
	type share struct {
		Value   T
		Problem string
	}
	var received [][]byte
	_, err = t.run("task", Run{Ranks: slices.Repeat([]int{1}, t.Count), Inside: func(r *Rank) (_ Outcome, err error) {
		parts := make([][]byte, t.Count)
		if t.Index == 0 {
			parts, err = whileWorking(r, max(t.timeout, startAllowance), func(progress func()) (parts [][]byte, err error) {
				values, err := produce(progress)
				for _, value := range values {
					parts = append(parts, Encode(share{Value: value}))
					progress()
				}
				return parts, err
			})
			if err != nil {
				parts = slices.Repeat([][]byte{Encode(share{Problem: err.Error()})}, t.Count)
			}
		}
		received, err = r.Alltoall(parts)
		return Outcome{}, err
	}})
	if err != nil {
		return value, err
	}
	mine, err := Decode[share](received[0])
	if mine.Problem != "" {
		err = errors.New(mine.Problem)
	}
	return mine.Value, err
}

// whileWorking keeps handling messages while work runs on another goroutine.
// It abandons work that is stuck, as on a dead file server.
func whileWorking(r *Rank, limit time.Duration, work func(progress func()) ([][]byte, error)) ([][]byte, error) {
	const tick = 2 * time.Millisecond
	var progressed atomic.Bool
	var parts [][]byte
	done := make(chan error, 1)
	go func() {
		var err error
		parts, err = work(func() { progressed.Store(true) })
		done <- err
	}()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for stuck := time.Duration(0); stuck < limit; stuck += tick {
		select {
		case err := <-done:
			return parts, err
		case <-ticker.C:
		}
		if progressed.Swap(false) {
			stuck = 0
		}
		if err := r.Working(); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("task 0 made no progress for %v", limit)
}
