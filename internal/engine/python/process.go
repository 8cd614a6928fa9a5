package python

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"epbench/internal/transport"
)

// A process is a rank's Python child. Each call to it is a line of JSON, and so is each reply.
type process struct {
	library *Library
	python  string
	group   transport.Group
	timeout time.Duration
	board   *board
	onGPU   bool

	cmd    *exec.Cmd
	exited chan struct{}
	socket *os.File
	// stacks is where the child writes its stack when it gets SIGURG. It also says there whether its GPU is busy.
	stacks *os.File
	unread []byte
}

// start runs the driver from a zip file in memory, so that nothing is installed or left behind.
// It must be called on a thread that outlives the child, which dies with that thread.
func (p *process) start(shared *os.File, environment []string) error {
	archive, err := zipDriver()
	if err != nil {
		return err
	}
	defer archive.Close()
	var childSocket, childStacks *os.File
	if p.socket, childSocket, err = socketPair(); err != nil {
		return err
	}
	defer childSocket.Close()
	if p.stacks, childStacks, err = socketPair(); err != nil {
		return err
	}
	defer childStacks.Close()

	p.cmd = exec.Command(p.python, "-u", "/proc/self/fd/6")
	p.cmd.ExtraFiles = []*os.File{childSocket, shared, childStacks, archive} // from 3 on
	p.cmd.Env = environment
	p.cmd.Stdout = os.Stderr
	p.cmd.Stderr = os.Stderr
	// With a process group of its own, signals also reach an interpreter that a script started.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := p.cmd.Start(); err != nil {
		return fmt.Errorf("--engine=%s needs Python: %w; name an interpreter that has torch with --python", p.library.Name, err)
	}
	p.exited = make(chan struct{})
	go func() {
		_ = p.cmd.Wait() // ProcessState has the outcome
		close(p.exited)
	}()
	return nil
}

func zipDriver() (*os.File, error) {
	file, err := anonymousFile("epbench-driver")
	if err != nil {
		return nil, err
	}
	root, _ := fs.Sub(driver, "driver") // the name is valid
	archive := zip.NewWriter(file)
	if err := errors.Join(archive.AddFS(root), archive.Close()); err != nil {
		return nil, errors.Join(fmt.Errorf("pack the Python driver: %w", err), file.Close())
	}
	return file, nil
}

// socketPair returns an end that takes deadlines, and an end for the child.
func socketPair() (ours, theirs *os.File, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = unix.SetNonblock(ends[0], true)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("make a socket pair: %w", err)
	}
	return os.NewFile(uintptr(ends[0]), "python"), os.NewFile(uintptr(ends[1]), "rank"), nil
}

// args are the keyword arguments of a method of the driver.
type args = map[string]any

// A call invokes a method of Driver, in driver.py.
type call struct {
	method string
	args   args
	// result is decoded into, unless it is nil.
	result any
	// loads says that the call imports libraries.
	loads bool
	// answer replies to the child's questions.
	answer func(question) (any, error)
	// progress, unless nil, is told now and then how many steps are finished.
	progress func(steps int)
}

// A question is a callback from the child, in the middle of a call.
type question struct {
	Question string
	Step     int
	Ranks    []int
}

// A message is a line from the child.
type message struct {
	question
	Result json.RawMessage
	Error  *exception
}

func (p *process) do(c call) error {
	if err := p.send(args{"call": c.method, "arguments": c.args}); err != nil {
		return err
	}
	for {
		m, err := p.receive(c)
		switch {
		case err != nil:
			return err
		case m.Error != nil:
			return p.explain(*m.Error)
		case m.Question == "" && c.result == nil:
			return nil
		case m.Question == "":
			if err := json.Unmarshal(m.Result, c.result); err != nil {
				return fmt.Errorf("%s: the adapter gave a value of the wrong type: %w", p.library.Filename, err)
			}
			return nil
		}
		answer, err := c.answer(m.question)
		if err != nil {
			return err
		}
		if err := p.send(answer); err != nil {
			return err
		}
	}
}

func (p *process) send(value any) error {
	line, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_ = p.socket.SetWriteDeadline(time.Now().Add(max(p.timeout, importAllowance))) // the socket is open
	if _, err := p.socket.Write(append(line, '\n')); err != nil {
		return p.death()
	}
	return nil
}

// receive waits for the next line, and meanwhile tells the job whether the child is making progress.
func (p *process) receive(c call) (m message, err error) {
	w := p.newWatchdog(c)
	buffer := make([]byte, 4096)
	for !bytes.Contains(p.unread, []byte{'\n'}) {
		_ = p.socket.SetReadDeadline(time.Now().Add(p.tick())) // the socket is open
		n, err := p.socket.Read(buffer)
		p.unread = append(p.unread, buffer[:n]...)
		switch {
		case err == nil:
		// A process that the library forked may keep the socket open after the child has died.
		case !errors.Is(err, os.ErrDeadlineExceeded) || p.hasExited():
			return m, p.death()
		default:
			if err := w.poll(); err != nil {
				return m, err
			}
		}
	}
	line, rest, _ := bytes.Cut(p.unread, []byte{'\n'})
	p.unread = rest
	if err := json.Unmarshal(line, &m); err != nil {
		return m, fmt.Errorf("read Python's reply: %w", err)
	}
	return m, p.group.Working()
}

// tick is the time between the watchdog's polls. The rank may share a core with its child, so it seldom wakes.
func (p *process) tick() time.Duration { return min(p.timeout/32, 250*time.Millisecond) }

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) signal(signal syscall.Signal) {
	if !p.hasExited() {
		_ = syscall.Kill(-p.cmd.Process.Pid, signal) // it may have just ended
	}
}

// stop closes the socket, at which the child exits. One that does not is killed.
func (p *process) stop() error {
	err := errors.Join(p.socket.Close(), p.stacks.Close())
	p.awaitExit()
	p.signal(syscall.SIGKILL)
	return err
}

func (p *process) awaitExit() {
	for waited := time.Duration(0); waited < p.timeout/2; waited += p.tick() {
		select {
		case <-p.exited:
			return
		case <-time.After(p.tick()):
			_ = p.group.Working() // a job that has failed says so again at the next wait
		}
	}
}
