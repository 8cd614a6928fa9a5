package placement

import (
	"runtime/debug"

	"epbench/internal/job"
	"epbench/internal/workload/trace"
)

// files are what task 0 has read for the job. A case is placed again for each
// measurement, and should not wait for its files again.
type files struct {
	answers map[string]answer          // by question
	traces  map[traceFile]*trace.Trace // on task 0

	latestCut string
	grew      bool // since the last release
}

type answer struct {
	value any
	err   error
}

type traceFile struct {
	path     string
	expected trace.Expected
}

// fromTask0 gives each task its element of what task 0 answers, asking only once.
func fromTask0[T any](c *Cluster, question string, produce func(progress func()) ([]T, error)) (T, error) {
	if c.files.answers == nil {
		c.files = files{answers: map[string]answer{}, traces: map[traceFile]*trace.Trace{}}
	}
	a, asked := c.files.answers[question]
	if !asked {
		a.value, a.err = job.Scatter(c.Task, produce)
		c.files.answers[question] = a
		c.files.grew = true
	}
	value, _ := a.value.(T)
	return value, a.err
}

func (f *files) open(file traceFile, progress func()) (*trace.Trace, error) {
	if t := f.traces[file]; t != nil {
		return t, nil
	}
	t, err := trace.Open(file.path, file.expected, progress)
	if err == nil {
		f.traces[file] = t
	}
	return t, err
}

// keepOnlyCut forgets the cut before, since each case of a long sweep may have its own.
func (f *files) keepOnlyCut(question string) {
	if f.latestCut != question {
		delete(f.answers, f.latestCut)
	}
	f.latestCut = question
}

// ReleaseFiles gives whole traces' memory back before anything is measured, since
// task 0 shares its node with ranks, and may be one.
func (c *Cluster) ReleaseFiles() {
	f := &c.files
	for file, t := range f.traces {
		if t.InMemory {
			t.Close()
			delete(f.traces, file)
		}
	}
	if f.grew {
		debug.FreeOSMemory()
	}
	f.grew = false
}
