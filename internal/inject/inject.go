// Package inject plants the faults of --inject, which prove that an alarm works.
package inject

import (
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"epbench/internal/clock"
	"epbench/internal/config"
)

// An Injector plants one rank's faults. The zero value plants none.
type Injector struct {
	faults config.Injections
	// timedSteps is how many steps are measured. Those with higher numbers are extra, and never stall.
	timedSteps int
	corrupted  bool
}

// For returns the injector of a rank, which is idle if all of the case's faults are for others.
func For(c config.Case, rank int) *Injector {
	timedSteps, _ := c.Samples()
	return &Injector{faults: c.Inject.For(rank), timedSteps: timedSteps}
}

// BeginStep is called inside the clock, as a step begins. A kill or a hang applies to
// step 0, which is the first after the warm-up.
func (i *Injector) BeginStep(step int) {
	if len(i.faults) == 0 {
		return
	}
	clock.Pause(i.pauseIn(step))
	for _, fault := range i.faults {
		switch {
		case fault.Kind == config.Kill && step == 0:
			// Where the task is the rank, the launcher ends the job before any other task can report the cause.
			fmt.Fprintf(os.Stderr, "rank %d kills itself, as --inject asks\n", fault.Rank)
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			hang()
		case fault.Kind == config.Hang && step == 0:
			hang()
		}
	}
}

// Delay is the pause that every step has.
func (i *Injector) Delay() time.Duration { return i.pauseIn(-1) }

// pauseIn adds up the delays, and the stalls that are due in a step.
func (i *Injector) pauseIn(step int) (pause time.Duration) {
	timed := step >= 0 && step < i.timedSteps
	for _, fault := range i.faults {
		if fault.Kind == config.Delay || fault.Kind == config.Stall && timed && (step+1)%fault.Every == 0 {
			pause += fault.Delay
		}
	}
	return pause
}

// ActsInSteps says whether BeginStep may do anything. The injector may be nil.
func (i *Injector) ActsInSteps() bool {
	return i != nil && slices.ContainsFunc(i.faults, func(fault config.Injection) bool { return fault.Kind != config.Corrupt })
}

func hang() {
	for {
		time.Sleep(time.Hour)
	}
}

// WantsCorruption says whether a bit is still to be flipped.
func (i *Injector) WantsCorruption() bool { return !i.corrupted && i.faults.Has(config.Corrupt) }

// Corrupt calls flip if a bit is still to be flipped. Flip reports whether it found one.
func (i *Injector) Corrupt(flip func() (bool, error)) (err error) {
	if i.WantsCorruption() {
		i.corrupted, err = flip()
	}
	return err
}
