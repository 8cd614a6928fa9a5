package nixl

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// An order makes the echo process drop its peer and connect to this one.
type order struct {
	Config Config
	Peer   card
}

// echo is the other process. It writes back whatever a note says has landed.
func echo() error {
	orders := make(chan order)
	go func() {
		defer close(orders)
		for in := json.NewDecoder(os.Stdin); ; {
			var o order
			if in.Decode(&o) != nil {
				return
			}
			orders <- o
		}
	}()
	o := <-orders
	e, err := newEnd(o.Config)
	if err == nil {
		err = e.obey(o)
	}
	for ; err == nil; yield() {
		select {
		case next, more := <-orders:
			if !more {
				return e.destroy()
			}
			o = next
			err = e.obey(o)
		default:
			err = e.answer(o.Peer.Inbox)
		}
	}
	return err
}

func (e *end) obey(o order) error {
	if err := e.Disconnect(0); err != nil {
		return err
	}
	metadata, err := e.Metadata()
	if err != nil {
		return err
	}
	// Answer first: with libfabric, Connect waits for the peer's Connect.
	if err := json.NewEncoder(os.Stdout).Encode(card{metadata, e.inbox()}); err != nil {
		return err
	}
	if o.Config.Etcd != nil {
		return errors.Join(e.Publish(), e.Fetch(0))
	}
	_, err = e.Connect(o.Peer.Metadata)
	return err
}

func (e *end) answer(to Address) error {
	arrived, _, err := e.Poll()
	for _, n := range arrived {
		size, piece := int64(binary.LittleEndian.Uint32(n.Note[:])), int64(binary.LittleEndian.Uint32(n.Note[4:]))
		err = errors.Join(err, e.Post([]Write{{Peer: n.Peer, Local: e.inbox(), Remote: to, Size: size, Piece: piece, Note: n.Note}}))
	}
	return err
}

func yield() { _, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// A remote is an echo process, as rank 0 sees it.
type remote struct {
	card
	config  Config
	process *os.Process
	orders  *json.Encoder
	cards   *json.Decoder
}

func startEcho(t testing.TB, config Config) *remote {
	t.Helper()
	openWheel(t)
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), roleVariable+"=echo")
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = in.Close()
		defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
		last, _ := io.ReadAll(out)
		if err := cmd.Wait(); err != nil && !strings.Contains(err.Error(), "killed") {
			t.Errorf("echo: %v: %s", err, last)
		}
	})
	return &remote{config: config, process: cmd.Process, orders: json.NewEncoder(in), cards: json.NewDecoder(out)}
}
