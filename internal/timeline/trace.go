package timeline

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"epbench/internal/clock"
	"epbench/internal/engine"
)

// A Step is one rank's part in a timed step.
type Step struct {
	Number int
	engine.StepSpans
}

// A Track is one rank's steps.
type Track struct {
	Name  string
	Steps []Step
}

// A Measurement is the tracks of one record.
type Measurement struct {
	Name   string
	Tracks []Track
	// Spread is the slowest step's time over the median.
	Spread float64
}

func (m Measurement) steps() (count int) {
	for _, track := range m.Tracks {
		count += len(track.Steps)
	}
	return count
}

// A Trace is what the file holds.
type Trace struct {
	Measurements []Measurement
	// Dropped counts the measurements for which there was no room.
	Dropped int
	steps   int
}

// Add makes room, if need be, by dropping the measurements whose slowest steps are nearest their medians.
// It keeps one however large that is.
func (t *Trace) Add(m Measurement) {
	t.Measurements = append(t.Measurements, m)
	t.steps += m.steps()
	for t.steps > MostSteps && len(t.Measurements) > 1 {
		steadiest := slices.MinFunc(t.Measurements, func(a, b Measurement) int { return cmp.Compare(a.Spread, b.Spread) })
		i := slices.IndexFunc(t.Measurements, func(m Measurement) bool { return m.Spread == steadiest.Spread })
		t.Measurements = slices.Delete(t.Measurements, i, i+1)
		t.steps -= steadiest.steps()
		t.Dropped++
	}
}

// An event is one of the Trace Event Format. Its times are in microseconds.
type event struct {
	Name     string    `json:"name"`
	Phase    string    `json:"ph"`
	Start    float64   `json:"ts"`
	Duration *float64  `json:"dur,omitempty"`
	Process  int       `json:"pid"`
	Thread   int       `json:"tid"`
	Args     arguments `json:"args,omitzero"`
}

type arguments struct {
	Name string `json:"name,omitempty"`
	Step *int   `json:"step,omitempty"`
}

// The phases of events.
const (
	metadata = "M"
	complete = "X"
)

// Write shows each measurement as a process, and its ranks as that process's threads.
func (t *Trace) Write(w io.Writer) error {
	events := []event{}
	// Perfetto takes the numbers for an operating system's, where none is 0 and no two are the same.
	id := 0
	for _, m := range t.Measurements {
		id++
		process := id
		events = append(events, event{Name: "process_name", Phase: metadata, Process: process, Thread: id, Args: arguments{Name: m.Name}})
		for _, track := range m.Tracks {
			id++
			events = append(events, track.events(process, id)...)
		}
	}
	about := fmt.Sprintf("Times count from a barrier before each measurement's first step. The file holds at most %d steps, "+
		"counted once for each rank: the slowest with their neighbors, and then the first.", MostSteps)
	return json.NewEncoder(w).Encode(map[string]any{
		"traceEvents": events, "displayTimeUnit": "ns", "otherData": map[string]string{"about": about},
	})
}

func (t Track) events(process, thread int) []event {
	events := []event{{Name: "thread_name", Phase: metadata, Process: process, Thread: thread, Args: arguments{Name: t.Name}}}
	add := func(name string, start, end time.Duration, args arguments) {
		if end > 0 {
			events = append(events, event{name, complete, clock.Micros(start), new(clock.Micros(end - start)), process, thread, args})
		}
	}
	for _, step := range t.Steps {
		add("dispatch", step.Dispatch.Start, step.Dispatch.End, arguments{Step: &step.Number})
		add("wait", step.Dispatch.WaitStart, step.Dispatch.WaitEnd, arguments{})
		add("combine", step.Combine.Start, step.Combine.End, arguments{Step: &step.Number})
		add("wait", step.Combine.WaitStart, step.Combine.WaitEnd, arguments{})
	}
	return events
}
