package pairs

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/transport"
	"epbench/report"
)

// checkBothWays sends a fresh payload each way, into a buffer that differs from it in every bit. Timed
// messages then carry the second payload back and forth. So corruption of any of them persists until the
// next call, which checks for that first.
func (t *Timer) checkBothWays(size int64) error {
	if t.asked.Verify == config.VerifyOff {
		return nil
	}
	if t.messages > 0 {
		if err := t.compare(size, "the timed messages, in either direction"); err != nil {
			return err
		}
	}
	for _, from := range t.link.ends() {
		t.messages++
		receives := from != t.group.Rank()
		// The first meeting ends the peer's use of this buffer.
		if err := t.meetAgain(); err != nil {
			return err
		}
		if err := t.fill(size, receives); err != nil {
			return err
		}
		if err := t.meetAgain(); err != nil {
			return err
		}
		if err := t.link.trip(from, size, 0, -1, nil); err != nil {
			return err
		}
		if receives {
			if err := t.compare(size, "a checked message"); err != nil {
				return err
			}
		}
	}
	return t.meetAgain()
}

func (t *Timer) meetAgain() error { return t.link.Meet(t.link.peer) }

// eachPiece draws the latest checked message into t.want, a piece at a time.
func (t *Timer) eachPiece(size int64, use func(offset int64, at device.Ptr) error) error {
	const pieceSize = 1 << 20
	if t.want == nil {
		t.want = make([]byte, pieceSize)
		t.got = make([]byte, pieceSize)
	}
	ends := t.link.ends()
	rng := rand.NewPCG(t.asked.Seed^uint64(size)<<32^uint64(t.messages), uint64(ends[0])<<32|uint64(ends[1]))
	for offset := int64(0); offset < size; offset += pieceSize {
		n := min(pieceSize, size-offset)
		for t.want = t.want[:0]; int64(len(t.want)) < n; {
			t.want = binary.LittleEndian.AppendUint64(t.want, rng.Uint64())
		}
		t.want = t.want[:n]
		t.got = t.got[:n]
		if err := use(offset, t.link.fabric.Addr(transport.Span{Window: t.link.window, Offset: offset})); err != nil {
			return err
		}
		if err := t.group.Working(); err != nil {
			return err
		}
	}
	return nil
}

func (t *Timer) fill(size int64, inverted bool) error {
	return t.eachPiece(size, func(_ int64, at device.Ptr) error {
		if inverted {
			for i := range t.want {
				t.want[i] = ^t.want[i]
			}
		}
		return t.device.Write(at, t.want)
	})
}

func (t *Timer) compare(size int64, what string) error {
	if err := t.device.Flush(); err != nil {
		return err
	}
	tally := &t.Tally
	wrongBefore, first := tally.Wrong, int64(-1)
	err := t.eachPiece(size, func(offset int64, at device.Ptr) error {
		if err := t.fault.Corrupt(func() (bool, error) { return true, t.device.Write(at, []byte{t.want[0] ^ 1}) }); err != nil {
			return err
		}
		if err := t.device.Read(t.got, at); err != nil || bytes.Equal(t.got, t.want) {
			return err
		}
		for i := range t.got {
			if t.got[i] != t.want[i] {
				tally.Wrong++
				if first < 0 {
					first = offset + int64(i)
				}
			}
		}
		// The message is repaired, or the way back would be blamed as well.
		return t.device.Write(at, t.want)
	})
	tally.Checked += size
	if first < 0 {
		return err
	}
	status := fmt.Sprintf("wrong data in %s: %d of %d bytes, from byte %d on", what, tally.Wrong-wrongBefore, size, first)
	if tally.First == "" {
		tally.First = fmt.Sprintf("%s, at byte %d of %d from rank %d", what, first, size, t.link.peer)
	}
	// Only the first fault on a path is kept, so that the list is no longer than the rank's paths.
	if wrong := t.Findings.Wrong; len(wrong) == 0 || wrong[len(wrong)-1].From != t.link.peer || wrong[len(wrong)-1].Size != t.size {
		t.Findings.Wrong = append(t.Findings.Wrong, report.Path{From: t.link.peer, To: t.group.Rank(), Size: t.size, Status: status})
	}
	return err
}
