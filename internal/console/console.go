// Package console writes to standard output and standard error without depending on their readers.
//
// A task that blocked in a write would miss its deadlines, and fail the job. So a write that takes
// long is finished in the background, and a reader that has gone, as head does, is no error.
package console

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

const (
	// writeTimeout is how long a write waits for its reader before it continues in the background.
	writeTimeout = 100 * time.Millisecond
	// maxQueuedStderr bounds the bytes of standard error that wait. Results are never dropped.
	maxQueuedStderr = 64 << 20
)

// Stderr is standard error.
var Stderr = &Writer{file: os.Stderr, queue: &queue{}, limit: maxQueuedStderr}

// A Writer writes to a file in order. It is safe for concurrent use.
type Writer struct {
	file  *os.File
	queue *queue
	limit int // of waiting bytes, or 0 for none

	// The queue's lock guards these.
	waiting, dropped int
	err              error
}

// A queue is the writes that wait for one reader. A goroutine serves it while it is not empty.
type queue struct {
	sync.Mutex
	writes []write
	// paused says that a write has timed out, so that those behind it need not try.
	paused bool
}

type write struct {
	to   *Writer
	text []byte
	done chan struct{}
}

// Stdout returns the Writer for a copy of standard output. From now on, a closed pipe does not end the process.
func Stdout(file *os.File) *Writer {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // Ignoring it instead would be inherited.
	w := &Writer{file: file, queue: &queue{}}
	out, errOut := file.Stat()
	log, errLog := Stderr.file.Stat()
	if errOut == nil && errLog == nil && os.SameFile(out, log) {
		w.queue = Stderr.queue // or else a warning could land in the middle of a record
	}
	return w
}

// Write returns the error of an earlier write that was finished in the background, if there was one.
func (w *Writer) Write(text []byte) (int, error) {
	q, next := w.queue, write{w, bytes.Clone(text), make(chan struct{})}
	q.Lock()
	if w.limit > 0 && w.waiting > w.limit {
		w.dropped += len(text)
		q.Unlock()
		return len(text), nil
	}
	w.waiting += len(text)
	q.writes = append(q.writes, next)
	if len(q.writes) == 1 {
		go q.serve()
	}
	paused := q.paused
	q.Unlock()

	if !paused {
		select {
		case <-next.done:
		case <-time.After(writeTimeout):
			q.Lock()
			q.paused = len(q.writes) > 0
			q.Unlock()
		}
	}
	if err := w.takeError(); err != nil {
		return 0, err
	}
	return len(text), nil
}

func (w *Writer) takeError() error {
	w.queue.Lock()
	defer w.queue.Unlock()
	err := w.err
	w.err = nil
	return err
}

func (q *queue) serve() {
	q.Lock()
	defer q.Unlock()
	for len(q.writes) > 0 {
		next := q.writes[0]
		q.Unlock()
		_, err := next.to.file.Write(next.text)
		q.Lock()
		if err != nil && !errors.Is(err, syscall.EPIPE) {
			next.to.err = err
		}
		next.to.waiting -= len(next.text)
		q.writes[0] = write{}
		q.writes = q.writes[1:]
		close(next.done)
	}
	q.paused = false
}

// Flush waits for the reader, however long it takes. It is for when the job is over.
func (w *Writer) Flush() error {
	w.queue.Lock()
	var last chan struct{}
	if n := len(w.queue.writes); n > 0 {
		last = w.queue.writes[n-1].done
	}
	dropped := w.dropped
	w.queue.Unlock()
	if last != nil {
		<-last
	}
	if dropped > 0 {
		fmt.Fprintf(w.file, "epbench: warning: %d bytes of this log were dropped while nothing read it\n", dropped)
	}
	return w.takeError()
}
