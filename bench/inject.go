package bench

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"epbench/internal/config"
)

// An injector plants the fault of --inject, if it is meant for this rank.
type injector struct {
	pending string // the kind of fault, until it has been planted
	delay   time.Duration
	rank    int
}

func newInjector(fault config.Injection, rank int) injector {
	if fault.Rank != rank {
		return injector{}
	}
	return injector{pending: fault.Kind, delay: fault.Delay, rank: rank}
}

// strike is called inside the clock, as each step begins.
func (i *injector) strike(step int) {
	switch {
	case i.pending == config.Delay:
		pause(i.delay)
	case i.pending == config.Kill && step == 0:
		// Where the task is the rank, the launcher ends the job before anyone else can speak.
		fmt.Fprintf(os.Stderr, "rank %d kills itself, as --inject asks\n", i.rank)
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		fallthrough
	case i.pending == config.Hang && step == 0:
		for {
			time.Sleep(time.Hour)
		}
	}
}

// pause sleeps for most of a duration and spins for the rest, as sleeps run over.
func pause(d time.Duration) {
	const overrun = 200 * time.Microsecond
	for end := clock() + d; clock() < end; {
		if left := end - clock(); left > overrun {
			nap := unix.NsecToTimespec(int64(left - overrun))
			_ = unix.Nanosleep(&nap, nil)
		}
	}
}

// corrupt flips one bit, the first time that flip finds any.
func (i *injector) corrupt(flip func() (bool, error)) error {
	if i.pending != config.Corrupt {
		return nil
	}
	flipped, err := flip()
	if flipped {
		i.pending = ""
	}
	return err
}
