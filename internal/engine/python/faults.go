package python

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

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

// importAllowance is how long one import may take, however short the timeout. A cold
// network file system can take that long over one of torch's libraries.
const importAllowance = time.Minute

// A watchdog monitors a child while the rank waits for its reply.
type watchdog struct {
	*process
	call     call
	progress    int64
	lastPoll time.Time
	// idle is the time since the last sign of progress.
	idle     time.Duration
	examined bool
}

func (p *process) newWatchdog(c call) *watchdog {
	return &watchdog{process: p, call: c, progress: p.board.steps.Load() + p.board.ticks.Load(), lastPoll: time.Now()}
}

func (w *watchdog) poll() error {
	// Time in which the whole job was suspended does not count.
	w.idle += min(time.Since(w.lastPoll), w.timeout/4)
	w.lastPoll = time.Now()
	steps := w.board.steps.Load()
	if progress := steps + w.board.ticks.Load(); progress != w.progress {
		w.progress = progress
		w.idle = 0
		w.examined = false
		if w.call.progress != nil {
			w.call.progress(int(steps))
		}
		return w.group.Working()
	}
	if w.call.loads && w.idle < max(w.timeout, importAllowance) {
		return w.group.Working()
	}
	// This leaves time to name the rank before the job gives up on all of them.
	if w.idle > w.timeout*7/10 && !w.examined {
		w.examined = true
		if err := w.examine(); err != nil {
			return err
		}
	}
	return w.group.Waiting(-1)
}

var stackFrame = regexp.MustCompile(`(?m)^(?:Current thread|Thread) .*\n  File "(.*)", line (\d+) in (.*)`)

// examine fails if the child has hung. A hung child blocks its peers too, but they are inside a collective
// or the library. Those are left to wait until the job ends the run.
func (w *watchdog) examine() error {
	w.signal(syscall.SIGURG)
	stack := w.readAnswer()
	frames := stackFrame.FindAllStringSubmatch(stack, -1)
	if frames == nil {
		return lossError{text: fmt.Sprintf("its Python process stopped responding, and the timeout is %v", w.timeout)}
	}
	if w.board.waiting.Load() != 0 {
		return nil
	}
	fmt.Fprintf(os.Stderr, "Python has made no progress for %v:\n%s", w.idle.Round(time.Millisecond), stack)
	innermost := frames[len(frames)-1] // the main thread comes last
	file, line, function := innermost[1], innermost[2], innermost[3]
	if !w.call.loads && w.mayWaitForPeers(file) {
		return nil
	}
	return lossError{text: fmt.Sprintf("its Python process hangs in %s (%s:%s), and the timeout is %v", function, file, line, w.timeout)}
}

// mayWaitForPeers decides from the file that the child is executing, and from whether its GPU still has
// work.
func (w *watchdog) mayWaitForPeers(file string) bool {
	waits := append([]string{"torch/distributed/", "torch/cuda/", "epbench/adapter.py"}, w.library.Modules...)
	if file != w.library.Filename && slices.ContainsFunc(waits, func(name string) bool { return strings.Contains(file, "/"+name) }) {
		return true
	}
	if !w.onGPU {
		return false
	}
	_, _ = w.stacks.Write([]byte{'?'}) // a child that cannot hear does not answer
	return w.readAnswer() == "busy"
}

// readAnswer returns nothing if the child does not answer.
func (w *watchdog) readAnswer() string {
	const pause = 20 * time.Millisecond
	var answer []byte
	buffer := make([]byte, 4096)
	for wait := w.timeout / 10; ; wait = pause {
		_ = w.stacks.SetReadDeadline(time.Now().Add(wait)) // the socket is open
		n, err := w.stacks.Read(buffer)
		answer = append(answer, buffer[:n]...)
		if err != nil {
			return string(answer)
		}
	}
}
