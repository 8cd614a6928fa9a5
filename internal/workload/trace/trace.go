// Package trace reads routing that was recorded from a real model: each token's picks, or how often each expert was
// picked. It checks all of a file, but leaves an array on disk until its rows are asked for. Its errors complete a
// sentence that starts with the file's name.
package trace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"epbench/internal/infile"
)

// The limits.
const (
	maxArraySize = 8 << 30
	maxJSONSize  = 1 << 30
	maxListSize  = 256 << 20 // of JSON that spells out its numbers
	maxLayers    = 4096
	maxTopK      = 256
)

// NoPick stands where a token picked nothing.
const NoPick = -1

// Expected is what the flags and the model say. Zero leaves a figure to the file.
type Expected struct {
	Experts, TopK, Layers int
	// ExpertsAssumed says that Experts is only a default.
	ExpertsAssumed bool
	// LayersAssumed says that Layers is a preset's, which gives way to a reply that it does not fit.
	LayersAssumed bool
	// ZeroExperts have the ids after the experts', and cause no traffic.
	ZeroExperts int
}

// Facts are what a file turned out to hold.
type Facts struct {
	Experts int
	TopK    int // 0 for counts, which do not say
	// Digest is the same for the same numbers in any format.
	Digest string
	// HasZeroExperts says that the file itself tells which picks go to the zero experts.
	HasZeroExperts bool
	// HasMap says that the file also holds an expert map.
	HasMap   bool
	Warnings []string
}

// A Trace has either Counts, or Tokens to be read with Rows.
type Trace struct {
	Facts
	// Counts are by expert, for each step and layer that has any.
	Counts [][]float64
	// CountLayers has, for each of the Counts, its layer's place in Routed.
	CountLayers []int

	Tokens int64
	Layers int
	Routed []int // the layers that are not dense
	// InMemory says that the trace holds all of its file's numbers.
	InMemory bool

	zeroExperts int

	arrays []*array // end to end
	file   *os.File
	opened time.Time // when the file had last been written
}

// Open reads and checks a file, calling progress as it goes.
func Open(path string, expected Expected, progress func()) (*Trace, error) {
	if infile.NamedForTorch(path) {
		return nil, torchError(path)
	}
	file, size, err := infile.Open(path, maxArraySize)
	if err != nil {
		return nil, err
	}
	opened := lastWritten(file)
	t, err := read(progressReader{file, progress}, size, path, expected, progress)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	t.file = file
	t.opened = opened
	return t, nil
}

// Changed says whether the file has been written since it was checked.
func (t *Trace) Changed() bool { return !t.InMemory && !lastWritten(t.file).Equal(t.opened) }

func lastWritten(file *os.File) time.Time {
	info, err := file.Stat()
	if err != nil {
		return time.Time{} // reading will say why
	}
	return info.ModTime()
}

// Close ends the use of Rows.
func (t *Trace) Close() { _ = t.file.Close() } // only read

// read detects the format from the file's first bytes, not from its name.
func read(file io.ReaderAt, size int64, path string, expected Expected, progress func()) (*Trace, error) {
	head := make([]byte, min(size, 512))
	if _, err := file.ReadAt(head, 0); err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch {
	case starts(npyMagic[:min(len(head), len(npyMagic))]):
		a, err := parseNPY(file, size)
		if err != nil {
			return nil, err
		}
		return scan([]*array{a}, expected, progress)
	case starts("\x80\x02"), starts("PK\x03\x04") && bytes.Contains(head, []byte(".pkl")):
		return nil, torchError(path)
	case starts("PK\x03\x04"), starts("\x1f\x8b"):
		return nil, errors.New("is an archive or is compressed; unpack the .npy or JSON file in it")
	case size > maxJSONSize:
		return nil, fmt.Errorf("is not a .npy file, and for JSON it %w", infile.TooLarge(size, maxJSONSize))
	}
	t, err := parseText(file, size, expected, progress)
	if err != nil {
		return nil, err
	}
	t.InMemory = true
	return t, nil
}

func parseText(file io.ReaderAt, size int64, expected Expected, progress func()) (*Trace, error) {
	text, err := infile.ReadText(file, size)
	if err != nil {
		return nil, err
	}
	start := bytes.TrimSpace(text)
	switch {
	case bytes.HasPrefix(start, []byte("{")), bytes.HasPrefix(start, []byte("[")):
		return parseReplies(text, false, expected, progress)
	case eventLine.Match(start):
		return parseReplies(eventsData(text), true, expected, progress)
	case size > maxListSize:
		return nil, fmt.Errorf("is neither a .npy file nor JSON, and for CSV it %w", infile.TooLarge(size, maxListSize))
	}
	return parseCSV(text, expected, progress)
}

func torchError(path string) error { return infile.TorchError(path, "logical_count", "counts.json") }

// A progressReader reports progress on each read.
type progressReader struct {
	io.ReaderAt
	progress func()
}

func (r progressReader) ReadAt(into []byte, offset int64) (int, error) {
	r.progress()
	return r.ReaderAt.ReadAt(into, offset)
}
