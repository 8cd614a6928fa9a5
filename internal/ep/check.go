package ep

import (
	"bytes"
	"fmt"
	"slices"

	"epbench/internal/device"
	"epbench/internal/ep/reference"
)

// Tally is what a rank's checks have found so far.
type Tally struct {
	Checked, Wrong int64  // elements
	First          string // describes the first wrong one
	// CleanChecks came before it. The rank with the fewest is nearest the cause.
	CleanChecks int
}

func (t *Tally) wrong(elements int, format string, args ...any) {
	t.Wrong += int64(elements)
	if t.First == "" {
		t.First = fmt.Sprintf(format, args...)
	}
}

func (t *Tally) endCheck() {
	if t.Wrong == 0 {
		t.CleanChecks++
	}
}

// A Checker supplies an exchange's inputs, plays its experts, and compares its
// results with the reference. None of that belongs inside the clock.
type Checker struct {
	Tally
	x          *Exchange
	generation int // of the payload

	token, output, want []uint16
	packed, received    reference.Packed
	rawRow              []byte
	partial             reference.Sum
}

// NewChecker returns a checker for x, which has no payload yet.
func NewChecker(x *Exchange) *Checker {
	hidden := x.work.Hidden
	return &Checker{
		x:        x,
		token:    make([]uint16, hidden),
		output:   make([]uint16, hidden),
		want:     make([]uint16, hidden),
		packed:   reference.NewPacked(x.layout.DType, hidden),
		received: reference.NewPacked(x.layout.DType, hidden),
		partial:  make(reference.Sum, hidden),
		rawRow:   make([]byte, x.layout.LabelAt),
	}
}

// FreshPayload gives the rank's tokens new values. All ranks call it equally often.
func (c *Checker) FreshPayload() error {
	c.generation++
	return c.fillRows(c.x.input, func(row int64) { c.x.work.Token(c.token, c.generation, c.x.rank, int(row)) })
}

// FillKnownOutputs stands in for the experts in steps where they do not run.
// No peer may be combining.
func (c *Checker) FillKnownOutputs() error {
	return c.fillRows(c.x.windows[outputsWindow], func(row int64) { c.x.work.KnownOutput(c.token, c.x.rank, row) })
}

// fillRows writes c.token to each wide row of a region, after draw has set it.
func (c *Checker) fillRows(region *device.Region, draw func(row int64)) error {
	stride := c.x.layout.WideStride
	for row := range region.Size() / stride {
		draw(row)
		if err := c.write(region.Addr().Add(row*stride), device.AsBytes(c.token)); err != nil {
			return err
		}
	}
	return nil
}

// poison is a NaN as e4m3, BF16 and float32, and no valid count or label.
var poison = bytes.Repeat([]byte{0xff}, 1<<20)

// Poison spoils everything that a step is meant to write. No peer may be in a step.
func (c *Checker) Poison() error {
	for _, region := range append([]*device.Region{c.x.combined}, c.x.windows[arrivalsWindow:]...) {
		for at := int64(0); region != nil && at < region.Size(); at += int64(len(poison)) {
			if err := c.write(region.Addr().Add(at), poison[:min(int64(len(poison)), region.Size()-at)]); err != nil {
				return err
			}
		}
	}
	return nil
}

// write and read also show that the rank is working: a check can outlast the timeout.
func (c *Checker) write(to device.Ptr, from []byte) error {
	if err := c.x.device.Write(to, from); err != nil {
		return err
	}
	return c.x.group.Working()
}

func (c *Checker) read(to []byte, from device.Ptr) error {
	if err := c.x.device.Read(to, from); err != nil {
		return err
	}
	return c.x.group.Working()
}

// CorruptReceived flips a bit of a row that the latest dispatch brought, and
// reports whether there was one.
func (c *Checker) CorruptReceived() (bool, error) {
	for source, p := range slices.Backward(c.x.peers) {
		if p.in.Rows > 0 {
			return true, c.flipBit(c.arrival(source, p.in.Rows/2).Add(c.x.layout.Hidden / 2))
		}
	}
	return false, nil
}

// CorruptCombined flips a bit of the latest combine's result, and reports
// whether there was any.
func (c *Checker) CorruptCombined() (bool, error) {
	if c.x.tokens() == 0 {
		return false, nil
	}
	return true, c.flipBit(c.combinedRow(c.x.tokens() / 2).Add(c.x.layout.Hidden))
}

func (c *Checker) flipBit(at device.Ptr) error {
	value := make([]byte, 1)
	if err := c.read(value, at); err != nil {
		return err
	}
	value[0] ^= 1
	return c.write(at, value)
}
