package job

import (
	"errors"
	"strings"
	"syscall"
)

// An Error is why a run ended, as every task learns it. Its text is for people,
// and code decides by the other fields.
type Error struct {
	Text string
	// Rank is the first rank that is blamed, or -1 if none is.
	Rank int
	Detail
}

func (e *Error) Error() string { return e.Text }

// Detail is the part of a fault that code may act on.
type Detail struct {
	// Signal is what killed the rank, or 0.
	Signal syscall.Signal
	// Transport names the transport that could not connect, if that was the fault.
	Transport string
}

// DetailOf finds the Detail of an error that wraps an Error, and is zero for any other.
func DetailOf(err error) Detail {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Detail
	}
	return Detail{}
}

// A connectError is a transport's, which this package need not import.
type connectError interface {
	error
	FailedTransport() string
}

// A lossError says that a process which does the rank's work has died or hangs.
type lossError interface {
	error
	LostTo() syscall.Signal
}

// faultOf turns a rank's error into a message for task 0.
func faultOf(err error) *fault {
	f := &fault{Cause: failed, Text: strings.ReplaceAll(err.Error(), "\n", "; ")}
	if failure, ok := errors.AsType[connectError](err); ok {
		f.Transport = failure.FailedTransport()
	}
	if loss, ok := errors.AsType[lossError](err); ok {
		f.Cause = gone
		f.Signal = loss.LostTo()
	}
	return f
}
