package bench

import (
	"fmt"
	"time"

	"epbench/internal/clock"
	"epbench/internal/engine"
	"epbench/internal/timeline"
	"epbench/report"
)

// A timelineAudience is an Audience that also takes the steps of --timeline, each time just before their record.
type timelineAudience interface {
	Timeline(timeline.Measurement)
}

// timelineSteps are one rank's part of the timeline.
type timelineSteps struct {
	Steps []timeline.Step
	// FromZero says that the engine gave only the lengths of the halves, so that each step starts at 0.
	FromZero bool
}

// keepTimeline puts the steps for --timeline in the summary. All ranks call it together, masked ones included.
func (s *stepper) keepTimeline() error {
	if s.asked.TimelineSteps == 0 || s.worker.assignment.Plain {
		return nil
	}
	chosen, err := timeline.Choose(s.group, s.stepTimes(), s.asked.TimelineSteps)
	if err != nil || s.worker.assignment.Masked() {
		return err
	}
	own := &timelineSteps{FromZero: s.recorder == nil}
	for _, step := range chosen {
		own.Steps = append(own.Steps, timeline.Step{Number: step, StepSpans: s.spansOf(step)})
	}
	s.worker.summary.Timeline = own
	return nil
}

func (s *stepper) spansOf(step int) (spans engine.StepSpans) {
	if s.recorder != nil {
		return s.recorder.Spans[step]
	}
	if s.timed.dispatch {
		spans.Dispatch.End = s.times.Dispatch[step]
	}
	if s.timed.combine {
		spans.Combine = engine.Span{Start: spans.Dispatch.End, End: spans.Dispatch.End + s.times.Combine[step]}
	}
	return spans
}

// showTimeline gathers the ranks' steps for the audience, if they kept any.
func (m *measurement) showTimeline(audience Audience, r *report.Record, res results) {
	listener, listens := audience.(timelineAudience)
	if !listens || m.placement.Asked.TimelineSteps == 0 || r.StepMicros == nil {
		return
	}
	var tracks []timeline.Track
	var caveat string
	for rank := range res.summaries {
		own := res.summaries[rank].Timeline
		if own == nil {
			continue
		}
		if own.FromZero {
			lineUp(own.Steps, res.Slowest[stepSeries])
			caveat = " (the engine gives no starts or waits, so each step is drawn from a common start)"
		}
		tracks = append(tracks, timeline.Track{Name: fmt.Sprintf("rank %d (%s)", rank, r.Ranks[rank].Host), Steps: own.Steps})
	}
	name := fmt.Sprintf("%s %.200s%s", r.Mode, m.placement.Asked.Name(), caveat)
	listener.Timeline(timeline.Measurement{Name: name, Tracks: tracks, Spread: r.StepMicros.Max / max(r.StepMicros.P50, clock.Micros(time.Nanosecond))})
}

// lineUp starts each step when the slowest rank has ended the one before.
func lineUp(steps []timeline.Step, slowest []time.Duration) {
	var start time.Duration
	next := 0
	for i := range steps {
		for ; next < steps[i].Number; next++ {
			start += slowest[next]
		}
		for _, half := range []*engine.Span{&steps[i].Dispatch, &steps[i].Combine} {
			if half.End > 0 {
				half.Start += start
				half.End += start
			}
		}
	}
}
