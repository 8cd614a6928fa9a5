package bench

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"epbench/internal/host"
	"epbench/internal/job/tcp"
)

// A mirror stands between tasks 1 and 0. It sends what task 1 says once for
// each task but 0, on that task's own connection, and passes back only what is
// said to task 1. It does not read the messages.
type mirror struct {
	original *tcp.Link
	images   []*tcp.Link // to task 0, for tasks 1 and up
	kernel   []byte      // which tells nodes apart
}

// run returns when task 0 has ended.
func (s simulation) run() (c costs, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	whole, errWhole := newMeeting(s.Tasks)
	pair, errPair := newMeeting(2)
	if err := errors.Join(errWhole, errPair); err != nil {
		return c, err
	}
	failures := make(chan error, 3)
	var printed []byte
	go func() {
		var err error
		printed, err = s.startTask(ctx, whole)
		failures <- err
	}()
	go func() {
		if _, err := s.startTask(ctx, seatAt(pair, 1)); err != nil {
			failures <- err
		}
	}()
	go func() {
		if m, err := newMirror(whole, pair); err != nil {
			failures <- err
		} else {
			m.relay(ctx)
		}
	}()
	if err := <-failures; err != nil {
		return c, err
	}
	err = json.Unmarshal(printed, &c)
	return c, err
}

func (s simulation) startTask(ctx context.Context, m tcp.Rendezvous) ([]byte, error) {
	told, err := json.Marshal(role{simulation: s, Meeting: m})
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "/proc/self/exe", taskArgument, string(told))
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd.Output()
}

func newMeeting(tasks int) (tcp.Rendezvous, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return tcp.Rendezvous{}, err
	}
	return tcp.Rendezvous{Tasks: tasks, Host: "127.0.0.1", Ports: []int{free.Addr().(*net.TCPAddr).Port}, Token: rand.Text(), Timeout: patience}, free.Close()
}

func seatAt(m tcp.Rendezvous, task int) tcp.Rendezvous {
	m.Task = task
	return m
}

func newMirror(whole, pair tcp.Rendezvous) (*mirror, error) {
	m, errs := &mirror{images: make([]*tcp.Link, whole.Tasks-1)}, make([]error, whole.Tasks)
	var joining sync.WaitGroup
	joining.Go(func() { m.original, errs[0] = tcp.Join(pair) })
	for task := 1; task < whole.Tasks; task++ {
		joining.Go(func() { m.images[task-1], errs[task] = tcp.Join(seatAt(whole, task)) })
	}
	joining.Wait()
	machine, err := host.Inspect(false)
	m.kernel = []byte(machine.Kernel)
	return m, errors.Join(append(errs, err)...)
}

// relay passes over errors, which the real tasks report.
func (m *mirror) relay(ctx context.Context) {
	for ctx.Err() == nil {
		if _, message, ok, _ := m.original.Receive(); ok {
			m.reflect(ctx, message)
		} else if !m.hearTaskZero() {
			time.Sleep(time.Millisecond)
		}
	}
	_ = m.original.Finalize()
	for _, image := range m.images {
		_ = image.Finalize()
	}
}

// reflect has only so many copies under way, so that they fit the machine. That
// is still more than task 0 will take in.
func (m *mirror) reflect(ctx context.Context, message []byte) {
	const underWay = 16
	for i, image := range m.images {
		for i >= underWay && m.images[i-underWay].Busy() && ctx.Err() == nil {
			if !m.hearTaskZero() {
				time.Sleep(100 * time.Microsecond)
			}
		}
		own := message
		if bytes.Contains(message, m.kernel) {
			own = bytes.ReplaceAll(message, m.kernel, fmt.Appendf(nil, "%0*d", len(m.kernel), i))
		}
		_ = image.Send(0, own)
	}
}

func (m *mirror) hearTaskZero() (heard bool) {
	for i, image := range m.images {
		_, message, ok, _ := image.Receive()
		if heard = heard || ok; ok && i == 0 {
			_ = m.original.Send(1, message)
		}
	}
	return heard
}
