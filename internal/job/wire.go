package job

import (
	"encoding/binary"
	"errors"
)

// Calls and replies are nearly all that task 0 handles in a large job, so they
// do without gob, which would compile a decoder for each and copy every part.
// Their first byte is 0, which starts no gob.
const (
	callsKind = iota
	replyKind
)

func (m message) marshal() []byte {
	kind, calls := callsKind, m.Calls
	if m.Reply != nil {
		kind = replyKind
		for _, parts := range m.Reply.Parts {
			calls = append(calls, call{Parts: parts})
		}
	}
	if calls == nil {
		return Encode(m)
	}
	const perNumber = 5
	size := 1 + 3*perNumber
	for _, c := range calls {
		size += 3*perNumber + perNumber*len(c.Parts) + bytesIn(c.Parts)
	}
	out := make([]byte, 1, size)
	put := func(numbers ...int) {
		for _, n := range numbers {
			out = binary.AppendUvarint(out, uint64(n))
		}
	}
	put(kind, m.Session, len(calls))
	for _, c := range calls {
		put(c.Shift, c.Width, len(c.Parts))
		for _, part := range c.Parts {
			put(len(part))
			out = append(out, part...)
		}
	}
	return out
}

// unmarshal leaves the parts where they lie.
func unmarshal(encoded []byte) (m message, err error) {
	if len(encoded) == 0 || encoded[0] != 0 {
		return Decode[message](encoded)
	}
	rest := encoded[1:]
	number := func() int {
		n, size := binary.Uvarint(rest)
		if size <= 0 || n > 1<<31 {
			err = errCutShort
			return 0
		}
		rest = rest[size:]
		return int(n)
	}
	length := func() int { // of what follows, at a byte or more each
		n := number()
		if n > len(rest) {
			n, err = 0, errCutShort
		}
		return n
	}
	kind := number()
	m.Session = number()
	m.Calls = make([]call, length())
	for i := range m.Calls {
		c := &m.Calls[i]
		c.Shift, c.Width = number(), number()
		c.Parts = make([][]byte, length())
		for j := range c.Parts {
			if size := length(); size > 0 {
				c.Parts[j], rest = rest[:size:size], rest[size:]
			}
		}
	}
	if kind == replyKind {
		m.Reply = &reply{}
		for _, c := range m.Calls {
			m.Reply.Parts = append(m.Reply.Parts, c.Parts)
		}
		m.Calls = nil
	}
	return m, err
}

var errCutShort = errors.New("a message from another process is cut short")

func bytesIn(parts [][]byte) (total int) {
	for _, part := range parts {
		total += len(part)
	}
	return total
}
