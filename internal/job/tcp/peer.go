package tcp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
)

// A frame is a 32-bit size and that many bytes, or the size endMarker alone.
const (
	headerSize = 4
	endMarker  = 1<<32 - 1
	chunkSize  = 256 << 10 // how often a long transfer shows progress
)

// A peer is the connection to one other task. One goroutine reads it for as
// long as it lasts, and another writes while there is something to write.
type peer struct {
	task    int
	name    string
	conn    *net.TCPConn
	inbox   *inbox
	traffic *traffic
	gone    chan struct{} // closed when the connection is

	mutex       sync.Mutex
	frames      [][]byte // nil stands for the end of the stream
	writing     bool
	writeClosed bool
}

func (p *peer) send(message []byte) {
	frame := binary.BigEndian.AppendUint32(make([]byte, 0, headerSize+len(message)), uint32(len(message)))
	p.enqueue(append(frame, message...))
}

// closeWrite ends the stream after what is queued. Without an end marker the other
// end reports this one as lost.
func (p *peer) closeWrite(withMarker bool) {
	if withMarker {
		p.enqueue(binary.BigEndian.AppendUint32(nil, endMarker))
	}
	p.enqueue(nil)
}

func (p *peer) enqueue(frame []byte) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.writeClosed {
		return
	}
	p.frames, p.writeClosed = append(p.frames, frame), frame == nil
	p.traffic.underWay.Add(1)
	if !p.writing {
		p.writing = true
		go p.write()
	}
}

func (p *peer) dequeue() (frame []byte, ok bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.frames) == 0 {
		p.writing = false
		return nil, false
	}
	frame = p.frames[0]
	p.frames[0], p.frames = nil, p.frames[1:]
	return frame, true
}

// write leaves failures for read to report, after the messages that came
// before. Once one write has failed every later one does, at once.
func (p *peer) write() {
	for frame, ok := p.dequeue(); ok; frame, ok = p.dequeue() {
		if frame == nil {
			_ = p.conn.CloseWrite()
		}
		for len(frame) > 0 {
			written, err := p.conn.Write(frame[:min(len(frame), chunkSize)])
			if err != nil {
				break
			}
			frame = frame[written:]
			p.traffic.chunks.Add(1)
		}
		p.traffic.underWay.Add(-1)
	}
}

func (p *peer) read() {
	err := p.readUntilEnd()
	_ = p.conn.Close()
	if err != nil {
		p.inbox.put(delivery{from: p.task, err: fmt.Errorf("lost %s: %w; see its own output", p.name, cause(err))})
	}
	close(p.gone)
}

func (p *peer) readUntilEnd() error {
	unread := make(semaphore, smallAtOnce)
	for {
		var size uint32
		switch err := get(p.conn, &size); {
		case err != nil:
			return err
		case size == endMarker:
			return nil
		case size > maxSize:
			return fmt.Errorf("it announced a message of %d bytes", size)
		}
		if err := p.readMessage(int(size), unread); err != nil {
			return err
		}
	}
}

func (p *peer) readMessage(size int, unread semaphore) error {
	p.traffic.underWay.Add(1)
	defer p.traffic.underWay.Add(-1)
	room, ok := p.inbox.reserve(size, unread)
	if !ok {
		_, err := io.CopyN(io.Discard, p.conn, int64(size))
		return err
	}
	message := make([]byte, size)
	for rest := message; len(rest) > 0; {
		chunk := rest[:min(len(rest), chunkSize)]
		keep := room.releaseIfStalled()
		_, err := io.ReadFull(p.conn, chunk)
		keep()
		if err != nil {
			room.release()
			return err
		}
		rest = rest[len(chunk):]
	}
	p.inbox.put(delivery{from: p.task, message: message, room: room})
	return nil
}

// cause strips what a network error says of addresses and system calls.
func cause(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it closed the connection")
	}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return call.Err
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		return operation.Err
	}
	return err
}
