// Package inject plants the faults of --inject, which prove that an alarm works.
package inject

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"epbench/internal/clock"
	"epbench/internal/config"
)

// An Injector plants one rank's fault. The zero value plants none.
type Injector struct {
	// Pending is the fault, until it has been planted. A delay stays pending.
	Pending config.Injection
}

// For returns the injector of a rank, which is idle if the fault is for another.
func For(fault config.Injection, rank int) *Injector {
	if fault.Rank != rank {
		return &Injector{}
	}
	return &Injector{Pending: fault}
}

// BeginStep is called inside the clock, as a step begins. A delay applies to every
// step, and a kill or a hang to step 0, which is the first after the warm-up.
func (i *Injector) BeginStep(step int) {
	switch kind := i.Pending.Kind; {
	case kind == config.Delay:
		clock.Pause(i.Pending.Delay)
	case kind == config.Kill && step == 0:
		// Where the task is the rank, the launcher ends the job before anyone else can speak.
		fmt.Fprintf(os.Stderr, "rank %d kills itself, as --inject asks\n", i.Pending.Rank)
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		hang()
	case kind == config.Hang && step == 0:
		hang()
	}
}

// ActsInSteps says whether BeginStep may do anything. The injector may be nil.
func (i *Injector) ActsInSteps() bool {
	return i != nil && i.Pending.Kind != "" && !i.WantsCorruption()
}

func hang() {
	for {
		time.Sleep(time.Hour)
	}
}

// WantsCorruption says whether a bit is still to be flipped.
func (i *Injector) WantsCorruption() bool { return i.Pending.Kind == config.Corrupt }

// Corrupt calls flip if a bit is still to be flipped. Flip reports whether it found one.
func (i *Injector) Corrupt(flip func() (bool, error)) error {
	if !i.WantsCorruption() {
		return nil
	}
	flipped, err := flip()
	if flipped {
		i.Pending = config.Injection{}
	}
	return err
}
