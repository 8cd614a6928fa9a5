package staged

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"epbench/internal/device"
	"epbench/internal/transport"
)

// The windows. The first is in host memory.
const (
	onHost transport.Window = iota
	outbox
	inbox

	windowSize = 100
)

func span(window transport.Window, offset, size int64) transport.Span {
	return transport.Span{Window: window, Offset: offset, Size: size}
}

func newRound(sends ...transport.Send) *transport.Round {
	round := &transport.Round{Sends: sends}
	for _, s := range sends {
		round.Receives = append(round.Receives, transport.Receive{Peer: s.Peer, Into: s.To})
	}
	return round
}

// exchange polls on after the end, as a fabric with a slower transport does.
func exchange(t transport.Transport, round *transport.Round) error {
	err := t.Start(round)
	for finished := 0; finished < 2 && err == nil; {
		var done bool
		if done, err = t.Poll(round); done {
			finished++
		}
	}
	return err
}

// withWindows calls use with the staged transport and each window's bytes, and
// then releases everything.
func (r *rig) withWindows(use func(transport.Transport, [][]byte) error) (err error) {
	t, err := r.open()
	if err != nil {
		return err
	}
	var windows [][]byte
	for window, place := range []device.Placement{device.Staging, device.Private, device.Shared} {
		region, refusal := r.Alloc(windowSize, place)
		if refusal != nil {
			return refusal
		}
		defer func() { err = errors.Join(err, region.Free()) }()
		release, refusal := t.Register(transport.Registration{Region: region, Ordered: window == 0})
		if refusal != nil {
			return refusal
		}
		defer func() { err = errors.Join(err, release()) }()

		data := region.Addr().HostBytes(windowSize)
		for i := range data {
			data[i] = byte(window*windowSize + i)
		}
		windows = append(windows, data)
	}
	return use(t, windows)
}

func TestBytesArrive(t *testing.T) {
	for name, c := range map[string]struct {
		sends  []transport.Send
		copied int64
	}{
		"Apart": {[]transport.Send{
			{Peer: 2, From: span(outbox, 50, 7), To: span(inbox, 3, 7)},
			{Peer: stranger, From: span(outbox, 20, 9), To: span(inbox, 20, 9)},
			{Peer: 0},
			{Peer: 1, From: span(outbox, 1, 10), To: span(inbox, 90, 10)},
		}, 2 * 17},
		"Overlapping": {[]transport.Send{
			{Peer: 0, From: span(outbox, 15, 10), To: span(inbox, 0, 10)},
			{Peer: 1, From: span(outbox, 10, 10), To: span(inbox, 10, 10)},
			{Peer: 2, From: span(outbox, 16, 2), To: span(inbox, 20, 2)},
		}, 15 + 22},
		"HostWindow": {[]transport.Send{
			{Peer: 0, From: span(onHost, 5, 10), To: span(inbox, 0, 10)},
			{Peer: 1, From: span(outbox, 5, 4), To: span(onHost, 50, 4)},
		}, 14},
		"ShortSend": {[]transport.Send{{Peer: 0, From: span(outbox, 5, 4), To: span(inbox, 0, 10)}}, 14},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			if err := r.withWindows(func(staged transport.Transport, windows [][]byte) error {
				want := [][]byte{slices.Clone(windows[0]), slices.Clone(windows[1]), slices.Clone(windows[2])}
				for _, s := range c.sends {
					if s.Peer != stranger {
						to := want[s.To.Window][s.To.Offset:][:s.To.Size]
						clear(to)
						copy(to, windows[s.From.Window][s.From.Offset:][:s.From.Size])
					}
				}
				round := newRound(c.sends...)
				err := errors.Join(exchange(staged, round), exchange(staged, round))
				if !slices.EqualFunc(windows, want, bytes.Equal) || r.copied != 2*c.copied {
					t.Errorf("after copying %d bytes, the windows are\n%v\nwant %d and\n%v", r.copied, windows, 2*c.copied, want)
				}
				if n := testing.AllocsPerRun(10, func() { _ = exchange(staged, round) }); n != 0 {
					t.Errorf("a round makes %v allocations", n)
				}
				return err
			}); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestWhatEachSideSees(t *testing.T) {
	r := newRig(t)
	if err := r.withWindows(func(staged transport.Transport, windows [][]byte) error {
		if _, maps := staged.(transport.Mapper); maps {
			t.Error("kernels could map a mirror")
		}
		for i, w := range r.windows {
			own := &w.Region.Bytes()[0] == &windows[i][0]
			if w.Region.Size() != windowSize || w.Ordered != (i == 0) || own != (i == 0) {
				t.Errorf("window %d: %d bytes, ordered: %v, passed through: %v", i, w.Region.Size(), w.Ordered, own)
			}
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}

func TestEveryRefusalIsReportedAndLeaksNothing(t *testing.T) {
	round := newRound(transport.Send{Peer: 1, From: span(outbox, 0, 8), To: span(inbox, 0, 8)})
	for call := 1; ; call++ {
		r := newRig(t)
		r.refuseCall = call
		err := r.withWindows(func(staged transport.Transport, _ [][]byte) error { return exchange(staged, round) })
		refused := r.calls >= call
		if errors.Is(err, errRefused) != refused || r.live != 0 {
			t.Fatalf("refusing call %d of %d gave the error %v, and left %d things behind", call, r.calls, err, r.live)
		}
		if !refused {
			return
		}
	}
}

func TestOnlyWhatWasSentGoesToTheDevice(t *testing.T) {
	r := newRig(t)
	if err := r.withWindows(func(staged transport.Transport, windows [][]byte) error {
		windows[outbox][5] = 4 // the send's length
		want := slices.Concat(windows[outbox][5:9], windows[inbox][4:])
		round := newRound(transport.Send{From: span(outbox, 5, 4), To: span(inbox, 0, 50)})
		round.Filled = func(_ int, into []byte) int64 { return int64(into[0]) }
		err := exchange(staged, round)
		if !bytes.Equal(windows[inbox], want) || r.copied != 2*4 {
			t.Errorf("after copying %d bytes, the inbox is\n%v\nwant 8 and\n%v", r.copied, windows[inbox], want)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
}
