package backends_test

import (
	"epbench/internal/device"
	"epbench/internal/transport"
)

// A sparseDevice passes its memory off as a GPU's, so that the fabric does not
// touch every page. Transports are given the real device and regions.
type sparseDevice struct {
	device.Device
	actual map[*device.Region]*device.Region
}

func (d sparseDevice) Alloc(size int64, place device.Placement) (*device.Region, error) {
	region, err := d.Device.Alloc(size, place)
	if err != nil {
		return nil, err
	}
	disguised := device.NewRegion(device.GPU, region.Addr(), size, nil, region.Free)
	d.actual[disguised] = region
	return disguised, nil
}

type sparseTransport struct {
	transport.Transport
	actual map[*device.Region]*device.Region
}

func (t sparseTransport) Register(r transport.Registration) (func() error, error) {
	r.Region = t.actual[r.Region]
	return t.Transport.Register(r)
}

func (m *member) openSparse() error {
	sparse, routes := sparseDevice{m.device, map[*device.Region]*device.Region{}}, m.routes()
	for i, route := range routes {
		routes[i].Open = func(env transport.Env) (transport.Transport, error) {
			env.Device = m.device
			t, err := route.Open(env)
			if mapper, maps := t.(transport.Mapper); maps {
				return struct {
					sparseTransport
					transport.Mapper
				}{sparseTransport{t, sparse.actual}, mapper}, err
			}
			return sparseTransport{t, sparse.actual}, err
		}
	}
	return m.openWith(m.group, sparse, routes)
}

// checkLarge sends one message from rank 0 to rank 1. It is zeros but for marks
// that lie across each multiple of 256 MiB, where it may be cut into pieces.
func checkLarge(m *member) error {
	const mark, every = 128, 256 << 20
	span := transport.Span{Window: outbox, Offset: 4<<30 + margin, Size: 2<<30 + 4097}
	marks := []int64{0, span.Size - mark}
	for at := int64(every); at < span.Size; at += every {
		marks = append(marks, at-mark/2)
	}
	eachMark := func(rank int, do func(transport.Span, []byte) error) func() error {
		return func() error {
			for i := 0; i < len(marks) && m.rank == rank; i++ {
				if err := do(span.Part(marks[i], mark), noise(mark, i)); err != nil {
					return err
				}
			}
			return nil
		}
	}
	landed := func(part transport.Span, want []byte) error { return m.expect(part, want, "at offset %d", part.Offset) }
	// Rank 0 copies each mark back through its mapping, over the start of its window.
	mapped := func(part transport.Span, want []byte) error {
		if !m.fabric.Maps(1) {
			return nil
		}
		from, err := m.fabric.Map(1, part)
		if err != nil {
			return err
		}
		start := transport.Span{Window: outbox}
		if err := m.device.Copy([]device.Copy{{To: m.fabric.Addr(start), From: from, Size: mark}}); err != nil {
			return err
		}
		return m.expect(start, want, "mapped at offset %d", part.Offset)
	}

	if err := m.openSparse(); err != nil {
		return err
	}
	round, place := transport.Round{Lane: transport.CombineLane, Step: 1}, device.Private
	if m.rank == 0 {
		round.Sends = []transport.Send{{Peer: 1, From: span, To: span}}
	} else {
		round.Receives, place = []transport.Receive{{Peer: 0, Into: span}}, m.fabric.SharedPlacement()
	}
	if _, _, err := m.fabric.Alloc(span.Offset+span.Size, place); err != nil {
		return err
	}
	return inOrder(m.fabric.Connect, eachMark(0, m.write), func() error { return m.fabric.Exchange(&round) },
		eachMark(1, landed), eachMark(0, mapped), m.leave)
}
