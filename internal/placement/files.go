package placement

import (
	"runtime/debug"

	"epbench/internal/job"
	"epbench/internal/workload/trace"
)

// files caches what task 0 has read for the job. A case is placed again for each measurement, and should not wait for
// its files again.
type files struct {
	results map[string]result          // by key
	traces  map[traceFile]*trace.Trace // on task 0

	latestCut string
	grew      bool // since the last release
}

type result struct {
	value any
	err   error
}

type traceFile struct {
	path     string
	expected trace.Expected
}

// fromTask0 runs produce on task 0, and gives each task its element of the result. Results are cached by key.
func fromTask0[T any](c *Cluster, key string, produce func(progress func()) ([]T, error)) (T, error) {
	if c.files.results == nil {
		c.files = files{results: map[string]result{}, traces: map[traceFile]*trace.Trace{}}
	}
	a, cached := c.files.results[key]
	if !cached {
		a.value, a.err = job.Scatter(c.Task, produce)
		c.files.results[key] = a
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

// keepOnlyCut drops the previous cut from the cache, since each case of a long sweep may have its own.
func (f *files) keepOnlyCut(key string) {
	if f.latestCut != key {
		delete(f.results, f.latestCut)
	}
	f.latestCut = key
}

// ReleaseFiles frees the traces that are held in memory before anything is measured, since task 0 shares its node with
// ranks, and may be one.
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
