package job

import (
	"encoding/gob"
	"slices"
	"time"
)

// chunkLength is the most times that a rank sends its task at once. All ranks
// finish together, and whole series would make the task hold every one's.
const chunkLength = 8 << 10

// A chunk is a part of a series.
type chunk struct {
	Name       string
	At, Length int // of the whole
	Times      []time.Duration
}

// sendRequest sends a request to the task, after any series that it has.
func (r *Rank) sendRequest(task *gob.Encoder, q request) error {
	if q.Outcome != nil {
		for name, times := range q.Outcome.Series {
			for at := 0; at == 0 || at < len(times); at += chunkLength {
				r.counters.work.Add(1)
				if err := task.Encode(request{Chunk: &chunk{name, at, len(times), times[at:min(at+chunkLength, len(times))]}}); err != nil {
					return err
				}
			}
		}
		q.Outcome = &Outcome{Summary: q.Outcome.Summary}
	}
	return task.Encode(q)
}

// fold may keep the series that it is given.
func (r *Results) fold(series map[string][]time.Duration) {
	for name, times := range series {
		r.foldChunk(chunk{name, 0, len(times), times})
	}
}

func (r *Results) foldChunk(p chunk) {
	if r.Slowest == nil {
		r.Slowest = map[string][]time.Duration{}
	}
	slowest := r.Slowest[p.Name]
	if slowest == nil && len(p.Times) == p.Length {
		r.Slowest[p.Name] = p.Times
		return
	}
	known := min(max(len(slowest)-p.At, 0), len(p.Times))
	for i, t := range p.Times[:known] {
		slowest[p.At+i] = max(slowest[p.At+i], t)
	}
	// A rank's chunks come in order, so what is new always follows what is known.
	r.Slowest[p.Name] = append(slices.Grow(slowest, max(p.Length-len(slowest), 0)), p.Times[known:]...)
}
