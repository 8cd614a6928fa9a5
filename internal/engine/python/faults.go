package python

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// An exception is a Python exception that ended a call. The child has printed its traceback.
type exception struct {
	Type, Text string
	// Line is the last one in the adapter's file that the traceback passes, or 0.
	Line int
	// Module is the one that could not be imported, if that was the trouble.
	Module string
}

// interpreterAdvice ends each error about something that the interpreter lacks.
const interpreterAdvice = "or name another interpreter with --python"

func (p *process) explain(e exception) error {
	const longest = 400
	text := fmt.Sprintf("%s: %.*s", e.Type, longest, strings.TrimSpace(e.Text))
	if e.Line > 0 {
		text = fmt.Sprintf("%s:%d: %s", p.library.Filename, e.Line, text)
	} else if e.Module == "" && strings.HasPrefix(p.library.Name, FilePrefix) {
		// The driver found fault with something that the adapter had set or returned.
		text = fmt.Sprintf("%s: %s", p.library.Filename, text)
	}
	switch {
	case e.Module == "":
		return errors.New(text)
	case e.Line == 0 || e.Module == "torch":
		return fmt.Errorf("%s cannot import torch (%s); install the package torch, %s", p.python, text, interpreterAdvice)
	}
	return fmt.Errorf("%s cannot import the library (%s); install %s, in a build for that Python and its torch, %s",
		p.python, text, cmp.Or(p.library.Install, e.Module), interpreterAdvice)
}

// A lossError is a child's death or hang. To the job it is as if the rank itself had
// died, so it is reported before the errors that it causes in peers.
type lossError struct {
	text   string
	signal syscall.Signal
}

func (e lossError) Error() string { return e.text }

// LostTo returns the signal that killed the child, or 0.
func (e lossError) LostTo() syscall.Signal { return e.signal }

// death explains why the child closed its socket.
func (p *process) death() error {
	p.awaitExit()
	if !p.hasExited() {
		return lossError{text: "its Python process closed the connection"}
	}
	status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if !status.Signaled() {
		return lossError{text: fmt.Sprintf("its Python process (%s) exited with status %d before it had finished", p.python, status.ExitStatus())}
	}
	text := "its Python process was killed by " + unix.SignalName(status.Signal())
	if status.Signal() == syscall.SIGKILL {
		text += " (if nobody sent it, the node may have run out of memory)"
	}
	return lossError{text, status.Signal()}
}
