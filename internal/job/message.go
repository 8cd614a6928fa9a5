package job

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"time"
)

// An Outcome is what a rank returns.
type Outcome struct {
	Summary []byte
	// Series are timings that all ranks took alike, by name.
	Series map[string][]time.Duration
}

// Results are all ranks' outcomes.
type Results struct {
	Summaries [][]byte // by rank; empty for one that was absent or lost
	Losses    []Loss
	// Slowest holds, for each entry of each series, the longest that any rank
	// took. Series are folded as they arrive, so no task holds every rank's.
	Slowest map[string][]time.Duration
}

// A call is a rank's share of a collective.
type call struct {
	// Parts has one for all ranks if Width is 0. In a round of Alltoall it has
	// one each for Width ranks, the first of which is Shift after the caller.
	Parts        [][]byte
	Shift, Width int
}

// A reply answers all of a task's calls: with one list of parts that its ranks
// share, or with a list for each.
type reply struct{ Parts [][][]byte }

// A heartbeat shows that a task is alive, and whether its ranks make progress.
type heartbeat struct {
	Work    uint64 // changes whenever one makes progress
	Awaited []int  // by local rank: whom it is waiting for, or nobody
	Lagging bool   // one has been silent for a while, though not yet too long
}

// A sessionEnd closes a session, with an error unless all ranks finished.
type sessionEnd struct {
	Error  *Error
	Broken bool
}

// A message passes between task 0 and another. One of its pointers is set.
type message struct {
	Session int
	from    int // as the link says

	Calls      []call // by local rank
	Reply      *reply
	Heartbeat  *heartbeat
	Results    *Results
	Fault      *fault
	LossReport *lossReport
	End        *sessionEnd
}

// A request passes from a rank to its task: a call, a chunk of a series, an outcome or an error.
type request struct {
	Call    *call
	Chunk   *chunk
	Outcome *Outcome
	Stays   bool // for the next stage
	Fault   *fault
}

// Encode turns a value into bytes for another process of this same program.
func Encode(value any) []byte {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(value); err != nil {
		panic(err) // depends on the type alone
	}
	return encoded.Bytes()
}

// Decode undoes Encode.
func Decode[T any](encoded []byte) (value T, err error) {
	if err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(&value); err != nil {
		return value, fmt.Errorf("read a message from another process, which must run the same epbench: %w", err)
	}
	return value, nil
}

// DecodeEach decodes a part from each rank or task.
func DecodeEach[T any](parts [][]byte) (values []T, err error) {
	values = make([]T, len(parts))
	for i, part := range parts {
		if values[i], err = Decode[T](part); err != nil {
			return nil, err
		}
	}
	return values, nil
}
