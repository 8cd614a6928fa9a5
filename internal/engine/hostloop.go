package engine

import (
	"epbench/internal/clock"
	"epbench/internal/device"
	"epbench/internal/threads"
)

// Halves are a dispatch and a combine that the host calls, and that return when they are done.
type Halves interface {
	Dispatch(routing int) error
	Combine() error
	Barrier() error
	// RowsReceived counts the rows that the latest dispatch gave this rank's experts.
	// It is called outside the clock.
	RowsReceived() (int64, error)
}

// HostLoop is the timing loop. It makes an engine's Run from its Halves, and allocates nothing.
type HostLoop struct {
	Halves  Halves
	Device  device.Device
	yielder threads.Yielder
}

// Run implements Engine.Run.
func (l *HostLoop) Run(steps Steps, times *Times) error {
	steps.Recorder.skipUntimedWork()
	if err := l.Halves.Barrier(); err != nil {
		return err
	}
	steps.Recorder.beginBatch()
	for finished := 0; steps.proceed(finished); finished++ {
		if steps.LineUp {
			if err := lineUp(l.Halves, l.Device, steps.ColdCache, steps.Recorder); err != nil {
				return err
			}
		}
		routing := (steps.Routing + finished) % len(times.Rows)
		if err := l.timeStep(&steps, steps.First+finished, routing, times); err != nil {
			return err
		}
		l.yielder.YieldIfDue()
	}
	// Whatever comes next must not take a core from a peer's last step.
	return l.Halves.Barrier()
}

// proceed reports progress, and says whether another step is due.
func (s *Steps) proceed(finished int) bool {
	if s.Progress != nil && !s.Progress(finished) {
		return false
	}
	return finished < s.Count
}

func (l *HostLoop) timeStep(steps *Steps, step, routing int, times *Times) error {
	start := clock.Now()
	if steps.Fault != nil {
		steps.Fault.BeginStep(step)
	}
	middle := start
	if steps.Dispatch {
		if err := l.Halves.Dispatch(routing); err != nil {
			return err
		}
		middle = clock.Now()
	}
	end := middle
	if steps.Combine {
		if err := l.Halves.Combine(); err != nil {
			return err
		}
		end = clock.Now()
		times.NoteCombine(step, end-middle)
	}
	if steps.Recorder != nil {
		steps.Recorder.endStep(steps, step, start, middle, end)
	}
	if !steps.Dispatch {
		return nil
	}
	times.NoteDispatch(step, middle-start)
	rows, err := l.Halves.RowsReceived()
	times.Rows[routing] = rows
	return err
}

// LineUp is the untimed start of a step: a barrier, and before it an eviction of the cache if that is asked for.
func LineUp(halves Halves, dev device.Device, coldCache bool) error {
	return lineUp(halves, dev, coldCache, nil)
}

func lineUp(halves Halves, dev device.Device, coldCache bool, recorder *Recorder) error {
	if coldCache {
		// A peer that is still being timed shares this cache and memory, so wait for it first.
		if err := halves.Barrier(); err != nil {
			return err
		}
		if err := dev.EvictCache(); err != nil {
			return err
		}
		recorder.skipUntimedWork()
	}
	return halves.Barrier()
}
