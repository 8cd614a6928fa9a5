package bench

import (
	"fmt"
	"os"

	"epbench/internal/config"
	"epbench/internal/host"
)

// checkDisconnect shows that disconnecting drops the peers, and keeps what they sent.
func (s *stepper) checkDisconnect() error {
	if err := s.initialize(); err != nil {
		return err
	}
	s.worker.fault.BeginStep(0)
	own := host.ResourcesOf(s.workingPID()).Mappings
	if err := s.engine.Connect(); err != nil {
		return err
	}
	if err := s.extraCheckedStep(); err != nil {
		return err
	}
	return s.worker.tearDown(s.engine.Disconnect, func() error {
		if left := host.ResourcesOf(s.workingPID()).Mappings - own; left > 0 {
			return fmt.Errorf("%d of its peers' buffers are still mapped after disconnecting", left)
		}
		if err := s.checkReceived(false); err != nil {
			return err
		}
		return s.engine.Destroy()
	})
}

// createAndDestroy creates the buffers, takes a checked step, and calls end to destroy them.
func (s *stepper) createAndDestroy(end func() error) error {
	if err := s.setUp(); err != nil {
		return err
	}
	if err := s.extraCheckedStep(); err != nil {
		return err
	}
	return end()
}

// countLeftovers looks for resources that grow each time the buffers are created and destroyed. Libraries
// keep some from the first time, and may free others a little late.
func (s *stepper) countLeftovers() error {
	rounds := s.asked.Rounds
	var first host.Resources
	for round := range 1 + rounds {
		if err := s.createAndDestroy(s.tearDown); err != nil {
			return err
		}
		if round == 0 {
			first = host.ResourcesOf(s.workingPID())
		}
	}
	last := host.ResourcesOf(s.workingPID())
	for _, held := range []struct {
		what  string
		grown int64
	}{
		{"pages of pinned memory", (last.Pinned - first.Pinned) / int64(os.Getpagesize())},
		{"mappings of shared memory", last.Mappings - first.Mappings},
		{"file descriptors", last.Descriptors - first.Descriptors},
	} {
		if held.grown >= int64(rounds) {
			return fmt.Errorf("%d %s were left over from creating and destroying the buffers %d times", held.grown, held.what, rounds)
		}
	}
	return nil
}

// destroyAtOnce has all ranks destroy their buffers together, while still connected.
func (s *stepper) destroyAtOnce() error {
	end := func() error {
		if err := s.worker.jobBarrier(); err != nil {
			return err
		}
		return s.engine.Destroy()
	}
	// CUDA forbids freeing memory that another process has open.
	if resolved := s.worker.resolved; resolved.Device != config.DeviceCPU && resolved.Paths.MapsInside() {
		end = s.tearDown
	}
	for range s.asked.Rounds {
		if err := s.createAndDestroy(end); err != nil {
			return err
		}
	}
	return nil
}
