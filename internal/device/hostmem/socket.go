package hostmem

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// socketTimeout bounds each request for a descriptor, at both ends.
const socketTimeout = 5 * time.Second

// A ticket names an owner's abstract socket, and one of the regions that it serves
// there. Anyone can list the names of sockets, so a region's key is a secret.
type ticket struct{ Socket, Key [16]byte }

func (t ticket) address() *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@epbench-%x", t.Socket)}
}

// served holds the descriptors that this process passes to others. Its map is nil until ServeOverSocket.
var served struct {
	sync.Mutex
	socket      [16]byte
	descriptors map[ticket]int
}

// ServeOverSocket lets processes in other user or PID namespaces import what AllocShared
// returns from now on. They cannot open this one's /proc, so they ask for the descriptor
// over an abstract Unix socket. That needs the same user and network namespace.
var ServeOverSocket = sync.OnceValue(func() error {
	var t ticket
	_, _ = rand.Read(t.Socket[:]) // never fails
	listener, err := net.ListenUnix("unix", t.address())
	if err != nil {
		return fmt.Errorf("offer shared memory to other namespaces: %w", err)
	}
	served.Lock()
	defer served.Unlock()
	served.socket = t.Socket
	served.descriptors = map[ticket]int{}
	go func() {
		defer listener.Close() // so that importers fail at once
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				return
			}
			sendDescriptor(conn)
			_ = conn.Close()
		}
	}()
	return nil
})

// offer serves a descriptor until it is withdrawn. Without ServeOverSocket, its ticket is zero.
func offer(fd int) (t ticket) {
	served.Lock()
	defer served.Unlock()
	if served.descriptors != nil {
		t.Socket = served.socket
		_, _ = rand.Read(t.Key[:]) // never fails
		served.descriptors[t] = fd
	}
	return t
}

func withdraw(t ticket) {
	served.Lock()
	defer served.Unlock()
	delete(served.descriptors, t)
}

// sendDescriptor answers one request. It refuses by sending nothing.
func sendDescriptor(conn *net.UnixConn) {
	_ = conn.SetDeadline(time.Now().Add(socketTimeout))
	var t ticket
	if !isOwnUser(conn) || binary.Read(conn, binary.LittleEndian, &t) != nil {
		return
	}
	served.Lock()
	defer served.Unlock()
	if fd, ok := served.descriptors[t]; ok {
		_, _, _ = conn.WriteMsgUnix([]byte{0}, unix.UnixRights(fd), nil) // the importer reports a failure
	}
}

// isOwnUser works across user namespaces, since the kernel translates the peer's user into this one's.
func isOwnUser(conn *net.UnixConn) (own bool) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	err = raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		own = err == nil && int(peer.Uid) == os.Geteuid()
	})
	return err == nil && own
}

// receiveDescriptor asks a region's owner for it.
func receiveDescriptor(t ticket) (fd int, err error) {
	conn, err := net.DialUnix("unix", nil, t.address())
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(socketTimeout))
	if err := binary.Write(conn, binary.LittleEndian, t); err != nil {
		return 0, err
	}
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return 0, fmt.Errorf("its owner did not pass it: %w", err)
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return fds[0], nil
		}
	}
	return 0, errors.New("no descriptor came from its owner; check ulimit -n")
}
