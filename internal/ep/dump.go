package ep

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

// Dump writes the arrays of the latest step as .npy files under dir/rank<R>.
func (c *Checker) Dump(dir string) error {
	x := c.x
	dir = filepath.Join(dir, fmt.Sprint("rank", x.rank))
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	received := make([]int32, x.peers[x.rank].experts)
	for source := range x.peers {
		for local, count := range x.countsFrom(source) {
			received[local] += count
		}
	}
	routing := x.pool[x.routing]
	wide, picks := fmt.Sprintf("(%d, %d)", x.tokens(), x.work.Hidden), fmt.Sprintf("(%d, %d)", x.tokens(), x.work.TopK)
	for _, a := range []array{
		{"x", "<u2", wide, c.rowsOf(x.input)},
		{"combined", "<u2", wide, c.rowsOf(x.combined)},
		{"topk_idx", "<i4", picks, whole(device.AsBytes(routing.Picks))},
		{"topk_weights", "<f4", picks, whole(device.AsBytes(routing.Weights))},
		{"recv_count", "<i4", fmt.Sprintf("(%d,)", len(received)), whole(device.AsBytes(received))},
	} {
		if err := a.save(dir); err != nil {
			return err
		}
	}
	return nil
}

func (c *Checker) rowsOf(region *device.Region) func(io.Writer) error {
	return func(w io.Writer) error {
		row := device.AsBytes(c.token)
		for at := int64(0); at < region.Size(); at += c.x.layout.WideStride {
			if err := c.read(row, region.Addr().Add(at)); err != nil {
				return err
			}
			if _, err := w.Write(row); err != nil {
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

// An array is a .npy file to be. It is written here, since npyio can neither
// stream rows from a device nor give an array with no rows its shape.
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
