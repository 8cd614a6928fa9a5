package ringbench

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"
)

// The stages after those of the lanes, which go by their numbers.
const (
	stageAllAtOnce = -1 - iota
	stageAllReduce
)

// A round names a loop, in the same way on every rank that takes part.
type round struct{ stage, size, loop int }

// A part is what a lane carries of the payload, and into how many slots.
type part struct {
	offset, size int64
	slots        int
}

// draw gives each rank a payload of its own for each round, so that nothing
// stale or misdirected can pass for it. The buffer is whole words.
func (m *meter) draw(buffer []byte, r round, rank int) []byte {
	size := m.Sizes[r.size]
	random := rand.NewPCG(m.Seed^uint64(r.stage)<<32, uint64(rank)<<48|uint64(r.size)<<16|uint64(r.loop))
	for at := int64(0); at < size; at += 8 {
		binary.LittleEndian.PutUint64(buffer[at:], random.Uint64())
	}
	return buffer[:size]
}

// checked runs a loop on a fresh payload, and then compares what it received.
func (m *meter) checked(r *round, ends []*end, receives bool, partOf func(*end) part, loop func() error) error {
	r.loop++
	if len(living(ends)) == 0 {
		return nil
	}
	payload := m.draw(m.payload.Bytes(), *r, m.rank)
	if m.Corrupt { // the first loop on a lane goes both ways
		payload[len(payload)/2] ^= 1
		m.Corrupt = false
	}
	// Where only neighbours synchronise, it takes this many steps for all ranks to have done so.
	meetings := 1
	if r.stage < 0 && m.LeftOut > 0 {
		meetings = len(m.Plan.Hosts) / 2
	}
	for range meetings {
		if err := m.lineUp(ends); err != nil {
			return err
		}
	}
	for _, e := range living(ends) {
		p := partOf(e)
		e.flow.load(e.source.Add(p.offset), p.size, int64(p.slots-1)*m.slotSize())
	}
	if err := loop(); err != nil || !receives || !m.Verify {
		return err
	}
	for _, e := range living(ends) {
		p := partOf(e)
		want := m.draw(m.expected, *r, e.far.Rank)[p.offset:][:p.size]
		for slot := range int64(p.slots) {
			m.compare(e, e.slots[slot*m.slotSize():][:p.size], want)
		}
		if err := m.group.Working(); err != nil {
			return err
		}
	}
	return nil
}

// lineUp is a step with no payload. After it, the peers are done with their slots.
func (m *meter) lineUp(ends []*end) error {
	for _, e := range living(ends) {
		e.flow.load(e.source, 0, 0)
	}
	return m.steps(ends, make([]time.Duration, 1), false)
}

func (m *meter) compare(e *end, got, want []byte) {
	m.outcome.Checked += int64(len(want))
	if bytes.Equal(got, want) {
		return
	}
	for at := range want {
		if got[at] != want[at] {
			m.outcome.Wrong++
			if m.outcome.Failures[e.lane].Cause != Damaged {
				m.note(e, Failure{Damaged, fmt.Sprintf("wrong data from %v: byte %d of %d is %#02x, not %#02x", e.far, at, len(want), got[at], want[at])})
			}
		}
	}
}
