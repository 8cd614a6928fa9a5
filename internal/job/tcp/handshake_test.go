package tcp

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"testing"
	"time"
)

// A recorder keeps what is written to a connection.
type recorder struct {
	net.Conn
	written []byte
}

func (r *recorder) Write(data []byte) (int, error) {
	r.written = append(r.written, data...)
	return r.Conn.Write(data)
}

func TestDamagedAndReplayedHandshakesAreRejected(t *testing.T) {
	m := newRendezvous(t, 3)
	leader := start(m)
	genuine := &recorder{Conn: dial(t, m)}
	must(workerHandshake(genuine, m.as(1), ""))
	check(t, genuine.Close())
	if bytes.Contains(genuine.written, []byte(m.Token)) {
		t.Fatal("the token crossed the wire")
	}

	attempts := [][]byte{genuine.written, []byte("GET / HTTP/1.1\r\nHost: n1\r\n\r\n"), make([]byte, 1<<20)}
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		damaged := slices.Clone(genuine.written)
		damaged[random.IntN(len(damaged))] ^= byte(1 + random.IntN(255))
		attempts = append(attempts, damaged[:min(len(damaged), random.IntN(2*len(damaged)))])
	}
	for _, attempt := range attempts {
		conn := dial(t, m)
		_, _ = conn.Write(attempt) // task 0 may hang up first
		_ = conn.CloseWrite()
		var a answer
		if get(conn, new(hello)) == nil && get(conn, &a) == nil && a != (answer{Verdict: wrongToken}) {
			t.Fatalf("%x got %+v", attempt, a)
		}
		_ = conn.Close()
	}
	start(m.as(1))
	start(m.as(2)).joined(t)
	leader.joined(t)
}

func TestIdleConnectionsAreEvicted(t *testing.T) {
	t.Parallel()
	m := newRendezvous(t, 2)
	leader := start(m)
	oldest := dial(t, m)
	check(t, oldest.SetDeadline(time.Now().Add(handshakeTime-time.Second)))
	var newest net.Conn
	for range maxPending {
		newest = dial(t, m)
	}
	if _, err := oldest.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the oldest stranger was kept: %v", err)
	}
	start(m.as(1)).joined(t)
	leader.joined(t)
	if _, err := newest.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("a stranger was kept after the job was whole")
	}
}

func TestOtherVersion(t *testing.T) {
	m := newRendezvous(t, 2)
	future := newHello(m)
	future.Version++

	leader, conn := start(m), dial(t, m)
	check(t, put(conn, future))
	if _, err := readHello(conn, future); !errors.Is(err, errOtherVersion) {
		t.Errorf("task 0 did not show its version: %v", err)
	}
	start(m.as(1)).joined(t)
	leader.joined(t)

	occupy(t, m.Ports[0], func(conn net.Conn) {
		_, _ = get(conn, new(hello)), put(conn, future)
	})
	start(m.as(1)).failed(t, "protocol 2, not 1")
}

func TestWorkerChecksTaskZero(t *testing.T) {
	t.Parallel()
	for want, token := range map[string]string{"does not know EPBENCH_TOKEN": "a guess", "lost task 0": "open sesame"} {
		m := newRendezvous(t, 2)
		m.Timeout = time.Second
		occupy(t, m.Ports[0], func(conn net.Conn) {
			script, a := transcript{Leader: newHello(m)}, answer{Verdict: admitted}
			_, _, _ = get(conn, &script.Worker), put(conn, script.Leader), get(conn, new(digest))
			a.Proof = script.leaderProof(token, a)
			_ = put(conn, a)
		})
		start(m.as(1)).failed(t, want)
	}
}
