package nixl

import (
	"bytes"
	cryptorand "crypto/rand"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"epbench/internal/testenv"
)

const (
	roleVariable = "EPBENCH_TEST_ROLE"
	spanSize     = 8 << 20
	patience     = 30 * time.Second
)

func TestMain(m *testing.M) {
	role := map[string]func() error{"echo": echo, "open": openAndReport}[os.Getenv(roleVariable)]
	if role == nil {
		os.Exit(m.Run())
	}
	if err := role(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

var must = testenv.Must

// openWheel opens the real library, and keeps its traffic on loopback.
func openWheel(t testing.TB) *Library {
	t.Helper()
	t.Setenv(libraryVariable, testenv.NIXL(t))
	t.Setenv("UCX_NET_DEVICES", "lo")
	lib, err := Open()
	must(t, err)
	return lib
}

// overEachPath runs a test over shared memory and over TCP.
func overEachPath(t *testing.T, test func(*testing.T)) {
	t.Run("shm", test)
	t.Run("tcp", func(t *testing.T) {
		t.Setenv("UCX_TLS", "tcp")
		test(t)
	})
}

// An end is an agent with memory: a span to send from, then one to receive in.
type end struct {
	*Agent
	memory []byte
}

// A card introduces an end to its peer.
type card struct {
	Metadata []byte
	Inbox    Address
}

func newEnd(config Config) (*end, error) {
	lib, err := Open()
	if err != nil {
		return nil, err
	}
	e := &end{}
	if e.memory, err = unix.Mmap(-1, 0, 2*spanSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS); err != nil {
		return nil, err
	}
	if e.Agent, err = lib.NewAgent(config); err != nil {
		return nil, err
	}
	return e, e.Register(e.outbox(), 2*spanSize)
}

func (e *end) outbox() Address { return Address{Ptr: uint64(uintptr(unsafe.Pointer(&e.memory[0])))} }
func (e *end) inbox() Address  { return e.outbox().Add(spanSize) }

func (e *end) destroy() error {
	if err := e.Close(); err != nil {
		return err
	}
	return unix.Munmap(e.memory)
}

func startEnd(t testing.TB, config Config) *end {
	t.Helper()
	openWheel(t)
	e, err := newEnd(config)
	must(t, err)
	t.Cleanup(func() { must(t, e.destroy()) })
	return e
}

// meet connects both ways, through etcd if the remote has one.
func (e *end) meet(t testing.TB, r *remote) {
	t.Helper()
	metadata, err := e.Metadata()
	must(t, err)
	if r.config.Etcd != nil {
		metadata = nil
		must(t, e.Publish())
	}
	must(t, r.orders.Encode(order{r.config, card{metadata, e.inbox()}}))
	must(t, r.cards.Decode(&r.card))
	if r.config.Etcd != nil {
		must(t, e.Fetch(r.config.Rank))
	} else if peer, err := e.Connect(r.Metadata); err != nil || peer != r.config.Rank {
		t.Fatalf("Connect = %d, %v; want rank %d", peer, err, r.config.Rank)
	}
}

func startPair(t testing.TB) (*end, *remote) {
	t.Helper()
	e, r := startEnd(t, Config{Backend: UCX}), startEcho(t, Config{Rank: 1, Backend: UCX})
	e.meet(t, r)
	return e, r
}

func (e *end) writeTo(r *remote, size, piece int64) Write {
	w := Write{Peer: r.config.Rank, Local: e.outbox(), Remote: r.Inbox, Size: size, Piece: piece}
	binary.LittleEndian.PutUint32(w.Note[:], uint32(size))
	binary.LittleEndian.PutUint32(w.Note[4:], uint32(piece))
	binary.LittleEndian.PutUint64(w.Note[8:], rand.Uint64())
	return w
}

// await polls until each write is complete and its note has come back.
func (e *end) await(t testing.TB, writes ...Write) {
	deadline := time.Now().Add(patience)
	for waiting := len(writes); ; yield() {
		arrived, unfinished, err := e.Poll()
		if err != nil {
			t.Fatal(err)
		}
		for _, n := range arrived {
			if !slices.ContainsFunc(writes, func(w Write) bool { return w.Peer == n.Peer && w.Note == n.Note }) {
				t.Fatalf("unexpected notification %v", n)
			}
			waiting--
		}
		if waiting == 0 && unfinished == 0 {
			return
		}
		if waiting < 0 || time.Now().After(deadline) {
			t.Fatalf("%d notes to come and %d writes unfinished", waiting, unfinished)
		}
	}
}

// roundTrip checks that exactly size fresh bytes go there and back.
func (e *end) roundTrip(t testing.TB, r *remote, size, piece int64) {
	t.Helper()
	touched := min(size+64, spanSize)
	sent, back := e.memory[:touched], e.memory[spanSize:][:touched]
	_, _ = cryptorand.Read(sent)
	clear(back)
	w := e.writeTo(r, size, piece)
	must(t, e.Post([]Write{w}))
	e.await(t, w)
	if !bytes.Equal(sent[:size], back[:size]) {
		t.Fatalf("%d bytes in pieces of %d came back changed", size, piece)
	}
	if !bytes.Equal(back[size:], make([]byte, touched-size)) {
		t.Fatalf("%d bytes in pieces of %d overran", size, piece)
	}
}

// wantError checks for one line that holds each of the parts.
func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got %v, want one line with %q", err, parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("got %q, want %q in it", err, part)
		}
	}
}
