package python

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// importAllowance is how long one import may take, however short the timeout. A cold
// network file system can take that long over one of torch's libraries.
const importAllowance = time.Minute

// A watchdog monitors a child while the rank waits for its reply.
type watchdog struct {
	*process
	call     call
	progress int64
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
