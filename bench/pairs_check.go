package bench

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

// checkBothWays sends a fresh payload each way, into a buffer that differs from
// it in every bit. Timed messages then carry the second to and fro, so damage to
// any of them stays until the next call, which looks for that first.
func (t *pairTimer) checkBothWays(size int64) error {
	if t.Verify == config.VerifyOff {
		return nil
	}
	if t.messages > 0 {
		if err := t.compare(size, "the timed messages, one way or the other"); err != nil {
			return err
		}
	}
	for _, from := range t.ends() {
		t.messages++
		receives := from != t.group.Rank()
		// The first meeting ends the peer's use of this buffer.
		if err := inOrder(t.meetAgain, func() error { return t.fill(size, receives) }, t.meetAgain); err != nil {
			return err
		}
		if err := t.trip(from, size, 0, -1, nil); err != nil {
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

func (t *pairTimer) meetAgain() error { return t.courier.meet(t.peer) }

// eachPiece draws the latest checked message into t.want, a piece at a time.
func (t *pairTimer) eachPiece(size int64, use func(offset int64, at device.Ptr) error) error {
	const pieceSize = 1 << 20
	if t.want == nil {
		t.want, t.got = make([]byte, pieceSize), make([]byte, pieceSize)
	}
	ends := t.ends()
	rng := rand.NewPCG(t.Seed^uint64(size)<<32^uint64(t.messages), uint64(ends[0])<<32|uint64(ends[1]))
	for offset := int64(0); offset < size; offset += pieceSize {
		n := min(pieceSize, size-offset)
		for t.want = t.want[:0]; int64(len(t.want)) < n; {
			t.want = binary.LittleEndian.AppendUint64(t.want, rng.Uint64())
		}
		t.want, t.got = t.want[:n], t.got[:n]
		if err := use(offset, t.worker.fabric.Addr(transport.Span{Window: t.window, Offset: offset})); err != nil {
			return err
		}
		if err := t.group.Working(); err != nil {
			return err
		}
	}
	return nil
}

func (t *pairTimer) fill(size int64, inverted bool) error {
	return t.eachPiece(size, func(_ int64, at device.Ptr) error {
		if inverted {
			for i := range t.want {
				t.want[i] = ^t.want[i]
			}
		}
		return t.device.Write(at, t.want)
	})
}

func (t *pairTimer) compare(size int64, what string) error {
	if err := t.device.Flush(); err != nil {
		return err
	}
	tally := &t.summary.Tally
	wrongBefore, first := tally.Wrong, int64(-1)
	err := t.eachPiece(size, func(offset int64, at device.Ptr) error {
		if err := t.corrupt(func() (bool, error) { return true, t.device.Write(at, []byte{t.want[0] ^ 1}) }); err != nil {
			return err
		}
		if err := t.device.Read(t.got, at); err != nil || bytes.Equal(t.got, t.want) {
			return err
		}
		for i := range t.got {
			if t.got[i] != t.want[i] {
				if tally.Wrong++; first < 0 {
					first = offset + int64(i)
				}
			}
		}
		// Or the way back would be blamed as well.
		return t.device.Write(at, t.want)
	})
	if tally.Checked += size; first < 0 {
		return err
	}
	status := fmt.Sprintf("wrong data in %s: %d of %d bytes, from byte %d on", what, tally.Wrong-wrongBefore, size, first)
	if tally.First == "" {
		tally.First = fmt.Sprintf("%s, at byte %d of %d from rank %d", what, first, size, t.peer)
	}
	// Only the first on a path, so that the list stays within a rank's paths.
	if wrong := t.found.Wrong; len(wrong) == 0 || wrong[len(wrong)-1].From != t.peer || wrong[len(wrong)-1].Size != size {
		t.found.Wrong = append(t.found.Wrong, report.Path{From: t.peer, To: t.group.Rank(), Size: size, Status: status})
	}
	return err
}
