package verify

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"epbench/internal/device"
)

// Dump writes the arrays of the latest step, which took this routing, as .npy files under dir/rank<R>.
func (c *Checker) Dump(dir string, routing int) error {
	dir = filepath.Join(dir, fmt.Sprint("rank", c.pool.Rank))
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	arrivals, err := c.buffers.Received()
	if err != nil {
		return err
	}
	firstExpert, experts := c.work.ExpertsOf(c.pool.Rank)
	received := make([]int32, experts)
	for _, a := range arrivals {
		// A faulty engine may name an expert that is not here, which the checks have counted as wrong.
		if local := a.Expert - firstExpert; local >= 0 && local < experts {
			received[local]++
		}
	}
	input := func(token int, into []uint16) error {
		c.work.Token(into, c.generation, c.pool.Rank, token)
		return nil
	}
	own := c.pool.Routings[routing]
	wide := fmt.Sprintf("(%d, %d)", c.pool.Tokens(), c.work.Hidden)
	picks := fmt.Sprintf("(%d, %d)", c.pool.Tokens(), c.work.TopK)
	for _, a := range []array{
		{"x", "<u2", wide, c.byToken(input)},
		{"combined", "<u2", wide, c.byToken(c.buffers.Combined)},
		{"topk_idx", "<i4", picks, whole(device.AsBytes(own.Picks))},
		{"topk_weights", "<f4", picks, whole(device.AsBytes(own.Weights))},
		{"recv_count", "<i4", fmt.Sprintf("(%d,)", experts), whole(device.AsBytes(received))},
	} {
		if err := a.save(dir); err != nil {
			return err
		}
	}
	return nil
}

// byToken writes an array with a row for each token, one row at a time.
func (c *Checker) byToken(read func(token int, into []uint16) error) func(io.Writer) error {
	return func(w io.Writer) error {
		for token := range c.pool.Tokens() {
			if err := c.working(read(token, c.output)); err != nil {
				return err
			}
			if _, err := w.Write(device.AsBytes(c.output)); err != nil {
				return err
			}
		}
		return nil
	}
}

func whole(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

// An array is the content of a .npy file. It is written here, since npyio can neither stream rows from a
// device nor give an array with no rows its shape.
type array struct {
	name, dtype, shape string
	body               func(io.Writer) error
}

func (a array) save(dir string) error {
	file, err := os.Create(filepath.Join(dir, a.name+".npy"))
	if err != nil {
		return err
	}
	const magic, headerSize = "\x93NUMPY\x01\x00", 128 - 10
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': %s, }", a.dtype, a.shape)
	header += strings.Repeat(" ", headerSize-1-len(header)) + "\n"

	w := bufio.NewWriterSize(file, 1<<20)
	_, _ = w.Write(append(binary.LittleEndian.AppendUint16([]byte(magic), headerSize), header...)) // Flush reports errors
	if err = a.body(w); err == nil {
		err = w.Flush()
	}
	return errors.Join(err, file.Close())
}
