// Package infile opens the files that users give, within stated limits. Its
// errors follow the file's name.
package infile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Open refuses anything but a plain file of 1 to limit bytes, without reading it.
func Open(path string, limit int64) (file *os.File, size int64, err error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		return nil, 0, errors.New("is not a plain file")
	case info.Size() == 0:
		return nil, 0, errors.New("is empty")
	case info.Size() > limit:
		return nil, 0, TooLarge(info.Size(), limit)
	default:
		if file, err = os.Open(path); err == nil {
			return file, info.Size(), nil
		}
	}
	return nil, 0, fmt.Errorf("cannot be read: %w", errors.Unwrap(err))
}

// TooLarge says that a size is past a limit.
func TooLarge(size, limit int64) error {
	return fmt.Errorf("holds %s bytes, more than the limit of %s", humanize.Comma(size), humanize.IBytes(uint64(limit)))
}

// Text gives UTF-8 with no byte order mark, also from the UTF-16 that PowerShell writes.
func Text(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// ExplainJSON rewords an error from decoding JSON. text starts the file again.
func ExplainJSON(err error, text io.Reader) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		lines := lineCounter(1)
		_, _ = io.CopyN(&lines, text, syntax.Offset-1) // it has been read once
		return fmt.Errorf("is not JSON: line %d: %w", lines, err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return fmt.Errorf("has a JSON %s where none belongs", mismatch.Value)
		}
		return fmt.Errorf("has a JSON %s as its %s", mismatch.Value, mismatch.Field)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return errors.New("is truncated: its JSON does not end")
	}
	return err
}

type lineCounter int

func (c *lineCounter) Write(text []byte) (int, error) {
	*c += lineCounter(bytes.Count(text, []byte("\n")))
	return len(text), nil
}
