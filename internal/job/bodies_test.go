package job

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"
)

// What runs of three ranks give.
const (
	collectivesVerdict = "ok [r0 r1 r2] map[step:[2ns 10ns 7ns]]"
	emptyVerdict       = "ok [  ] map[]"
)

// bodies are what test ranks do, by name.
var bodies = map[string]Body{
	"collectives": collectives,
	"error":       rankOne(func(*Rank) error { return errors.Join(errors.New("no route"), errors.New("no luck")) }),
	"exit":        rankOne(func(*Rank) error { os.Exit(0); return nil }),
	"kill":        rankOne(raise(syscall.SIGKILL)),
	"stop":        rankOne(raise(syscall.SIGSTOP)),
	"work":        rankOne(func(r *Rank) error { return repeat(2*short, r.Working) }),
	"step":        rankOne(func(r *Rank) error { return repeat(2*short, func() error { r.Stepped(); return nil }) }),
	"load":        rankOne(func(r *Rank) error { return r.Loading(func() error { time.Sleep(2 * short); return nil }) }),
	// Rank 0 is only held up by the two that wait for each other.
	"stall": func(r *Rank) (Outcome, error) { return Outcome{}, waitFor(r, []int{1, 2, 1}[r.Rank()]) },
	"wait for a stopped rank": func(r *Rank) (Outcome, error) {
		if _, err := r.Allgather(nil); err != nil || r.Rank() != 2 {
			return Outcome{}, errors.Join(err, waitFor(r, 2))
		}
		return Outcome{}, raise(syscall.SIGSTOP)(r)
	},
	// Each rank works on for a while after the test has resumed the job.
	"suspend": func(r *Rank) (Outcome, error) {
		if _, err := r.Allgather(nil); err != nil {
			return Outcome{}, err
		}
		fmt.Fprintln(os.Stderr, "under way")
		return Outcome{}, repeat(short/2, r.Working)
	},
	"chatter": func(r *Rank) (Outcome, error) {
		_, _ = io.WriteString(os.Stderr, "half a ")
		_, err := r.Allgather(nil)
		fmt.Print("line\n", strings.Repeat("x", 10_000), "\nunfinished")
		return Outcome{}, err
	},
}

// rankOne has the other ranks wait in a collective while rank 1 does something.
func rankOne(do func(*Rank) error) Body {
	return func(r *Rank) (Outcome, error) {
		if r.Rank() == 1 {
			if err := do(r); err != nil {
				return Outcome{}, err
			}
		}
		_, err := r.Allgather(nil)
		return Outcome{}, err
	}
}

func raise(signal syscall.Signal) func(*Rank) error {
	return func(*Rank) error {
		err := syscall.Kill(os.Getpid(), signal)
		time.Sleep(long)
		return err
	}
}

// repeat counts sleeps and not the clock, so time spent suspended does not count.
func repeat(duration time.Duration, sign func() error) error {
	const interval = 10 * time.Millisecond
	for range duration / interval {
		if err := sign(); err != nil {
			return err
		}
		time.Sleep(interval)
	}
	return nil
}

func waitFor(r *Rank, peer int) error { return repeat(long, func() error { return r.Waiting(peer) }) }

// collectives sends empty parts, and parts larger than a socket's buffer.
func collectives(r *Rank) (Outcome, error) {
	part := func(from, to, size int) string { return strings.Repeat(fmt.Sprint(from, ">", to), size*from) }
	for _, size := range []int{1, 0, 100_000, 2} {
		var parts [][]byte
		for to := range r.Size() {
			parts = append(parts, []byte(part(r.Rank(), to, size)))
		}
		gathered, errGather := r.Allgather(parts[0])
		swapped, errSwap := r.Alltoall(parts)
		if err := errors.Join(errGather, errSwap); err != nil {
			return Outcome{}, err
		}
		for from := range r.Size() {
			if string(gathered[from]) != part(from, 0, size) || string(swapped[from]) != part(from, r.Rank(), size) {
				return Outcome{}, fmt.Errorf("wrong part of size %d from rank %d", size, from)
			}
		}
	}
	own := time.Duration(r.Rank())
	return Outcome{Summary: fmt.Append(nil, "r", r.Rank()), Series: map[string][]time.Duration{"step": {own, 10 - own, own % 2 * 7}}}, nil
}
