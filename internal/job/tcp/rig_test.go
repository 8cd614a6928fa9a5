package tcp

import (
	"bytes"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// reservePort holds a port without listening, so that Join can take it and no
// other process is handed it.
func reservePort(t *testing.T) int {
	t.Helper()
	socket := must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	t.Cleanup(func() { _ = unix.Close(socket) })
	check(t, unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	check(t, unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	return must(unix.Getsockname(socket)).(*unix.SockaddrInet4).Port
}

func newRendezvous(t *testing.T, tasks int) Rendezvous {
	return Rendezvous{Tasks: tasks, Host: loopback, Ports: []int{reservePort(t)}, Job: t.Name(), Token: "open sesame", Timeout: patience}
}

func (m Rendezvous) as(task int) Rendezvous {
	m.Task = task
	return m
}

func (m Rendezvous) first() string { return hostPort(m.Host, m.Ports[0]) }

// A joining is a Join under way.
type joining struct {
	done chan struct{}
	link *Link
	err  error
}

func start(m Rendezvous) *joining {
	j := &joining{done: make(chan struct{})}
	go func() {
		defer close(j.done)
		j.link, j.err = Join(m)
	}()
	return j
}

func (j *joining) joined(t *testing.T) *Link {
	t.Helper()
	<-j.done
	check(t, j.err)
	t.Cleanup(func() {
		j.link.inbox.close()
		for _, p := range j.link.peers {
			_ = p.conn.Close()
		}
	})
	return j.link
}

func (j *joining) failed(t *testing.T, parts ...string) {
	t.Helper()
	<-j.done
	wantError(t, j.err, parts...)
}

func joinAll(t *testing.T, m Rendezvous) []*Link {
	t.Helper()
	var joinings []*joining
	for task := range m.Tasks {
		joinings = append(joinings, start(m.as(task)))
	}
	var links []*Link
	for _, j := range joinings {
		links = append(links, j.joined(t))
	}
	return links
}

// dial waits for task 0 to listen.
func dial(t *testing.T, m Rendezvous) *net.TCPConn {
	t.Helper()
	var conn net.Conn
	eventually(t, "task 0 listens", func() bool {
		conn, _ = net.Dial("tcp", m.first())
		return conn != nil
	})
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn.(*net.TCPConn)
}

// admit returns the bare connection of a worker that task 0 has admitted.
func admit(t *testing.T, m Rendezvous) *net.TCPConn {
	t.Helper()
	conn := dial(t, m)
	_, err := workerHandshake(conn, m, m.first())
	check(t, err)
	return conn
}

// occupy runs some other program on a port.
func occupy(t *testing.T, port int, serve func(net.Conn)) {
	listener := must(net.Listen("tcp", loopback+":"+strconv.Itoa(port)))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				serve(conn)
				_ = conn.Close()
			}()
		}
	}()
}

func await(link *Link) delivery {
	for began := time.Now(); time.Since(began) < patience; time.Sleep(200 * time.Microsecond) {
		if from, message, ok, err := link.Receive(); ok || err != nil {
			return delivery{from: from, message: message, err: err}
		}
	}
	return delivery{err: os.ErrDeadlineExceeded}
}

func wantMessage(t *testing.T, link *Link, from int, message []byte) {
	t.Helper()
	if d := await(link); d.err != nil || d.from != from || !bytes.Equal(d.message, message) {
		t.Fatalf("got %d bytes from task %d, error %v; want the %d from task %d", len(d.message), d.from, d.err, len(message), from)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for began := time.Now(); !condition(); time.Sleep(time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("never true: %s", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			t.Fatalf("got error %v, want one line with %q", err, part)
		}
	}
}
