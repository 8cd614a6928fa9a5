package job

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"epbench/internal/console"
	"epbench/internal/limits"
)

// A child is a rank's process.
type child struct {
	process *os.Process
	replies chan [][]byte
	reaped  chan struct{}
}

// An event is a request from a local rank, or the report of its death.
type event struct {
	request
	child *child // nil where the task is the rank
	local int
	death *fault
}

// startChild runs this program again as a rank. It must be called on a thread
// that outlives the rank, which dies with it. The notifier may be nil.
func startChild(start startMessage, prefix string, events chan<- event, notifier *deathNotifier) (*child, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("make a socket pair: %w", err)
	}
	_ = unix.SetNonblock(ends[0], true) // or else Go spends a thread on it
	socket, theirs := os.NewFile(uintptr(ends[0]), "rank"), os.NewFile(uintptr(ends[1]), "task")
	defer theirs.Close()

	output, outputWriter := io.Pipe()
	cmd := &exec.Cmd{
		Path:        "/proc/self/exe", // still this program if its file has been replaced
		Args:        []string{os.Args[0], RankArgument, strconv.Itoa(start.Rank)},
		Stdout:      outputWriter,
		Stderr:      outputWriter,
		ExtraFiles:  []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL},
		WaitDelay:   time.Second,
	}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("start its process: %w", limits.Annotate(err)), socket.Close())
	}
	c := &child{process: cmd.Process, replies: make(chan [][]byte, 1), reaped: make(chan struct{})}
	relayed := make(chan struct{})
	go func() {
		relay(output, start.Rank, prefix)
		close(relayed)
	}()
	go c.writeReplies(socket, start)
	go c.readRequests(socket, start.Local, events)
	died := func(status syscall.WaitStatus) {
		events <- event{child: c, local: start.Local, death: describeDeath(status)}
	}
	stopListening := func() {}
	if notifier != nil {
		stopListening = notifier.listen(cmd.Process.Pid, died)
	}
	go func() {
		_ = cmd.Wait() // the state says more
		stopListening()
		_ = outputWriter.Close()
		<-relayed
		_ = socket.Close()
		close(c.reaped)
		status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
		died(status)
	}()
	return c, nil
}

// writeReplies has a goroutine of its own, so that a stopped rank cannot block its task.
func (c *child) writeReplies(socket io.Writer, start startMessage) {
	encoder := gob.NewEncoder(socket)
	for err := encoder.Encode(start); err == nil; {
		select {
		case parts := <-c.replies:
			err = encoder.Encode(parts)
		case <-c.reaped:
			return
		}
	}
}

func (c *child) readRequests(socket io.Reader, local int, events chan<- event) {
	decoder := gob.NewDecoder(bufio.NewReader(socket))
	for {
		var r request
		if decoder.Decode(&r) != nil {
			return
		}
		events <- event{request: r, child: c, local: local}
	}
}

// relay passes a rank's output on to standard error, in whole lines.
func relay(output io.Reader, rank int, prefix string) {
	reader := bufio.NewReaderSize(output, 64<<10)
	for {
		line, _, err := reader.ReadLine()
		if err != nil {
			return
		}
		fmt.Fprintf(console.Stderr, "%s%s\n", prefix, line)
		keepLine(rank, prefix, line)
	}
}

func describeDeath(status syscall.WaitStatus) *fault {
	if limit := limits.Explain(status.ExitStatus()); limit != "" {
		return &fault{Cause: gone, Text: limit}
	}
	if !status.Signaled() {
		return &fault{Cause: gone, Text: fmt.Sprintf("exited with status %d before it had finished", status.ExitStatus())}
	}
	f := &fault{Cause: gone, Text: "was killed by " + unix.SignalName(status.Signal()), Detail: Detail{Signal: status.Signal()}}
	if f.Signal == syscall.SIGKILL {
		f.Text += " (if nobody sent it, the node may have run out of memory)"
	}
	return f
}

// stopChildren kills ranks and waits for them, though not for ever: a process
// that is stuck in a driver cannot be killed.
func stopChildren(children []*child) {
	for _, c := range children {
		_ = c.process.Kill() // it may be dead already
	}
	deadline := time.After(startAllowance)
	for _, c := range children {
		select {
		case <-c.reaped:
		case <-deadline:
			printError("warning: process %d did not exit after SIGKILL", c.process.Pid)
			return
		}
	}
}
