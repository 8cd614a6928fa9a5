// Package infile opens the files that users give, within stated limits. Its errors complete a sentence that starts with
// the file's name.
package infile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Open refuses anything but a plain file of 1 to limit bytes, without reading it.
func Open(path string, limit int64) (file *os.File, size int64, err error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist) && strings.HasPrefix(path, "~/"):
		return nil, 0, errors.New("cannot be found, since the shell leaves ~ alone inside a word; write $HOME")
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
func Text(stored io.Reader) io.Reader {
	return transform.NewReader(stored, unicode.BOMOverride(transform.Nop))
}

// ReadStream reads all the Text of a file or a pipe, up to a limit of whole mebibytes.
func ReadStream(stored io.Reader, limit int) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(Text(stored), int64(limit)+1))
	if err == nil && len(text) > limit {
		err = fmt.Errorf("the file is larger than the limit of %d MiB", limit>>20)
	}
	return text, err
}

// ReadText reads all the Text of a file whose size is known.
func ReadText(file io.ReaderAt, size int64) ([]byte, error) {
	stored := bufio.NewReaderSize(io.NewSectionReader(file, 0, size), int(min(size, 1<<20)))
	text := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := text.ReadFrom(Text(stored)); err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	return text.Bytes(), nil
}

// Read returns all the Text of a file that Open accepts.
func Read(path string, limit int64) ([]byte, error) {
	file, size, err := Open(path, limit)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadText(file, size)
}

// LineOf is the number of the line on which a syntax error was found.
func LineOf(syntax *json.SyntaxError, text []byte) int {
	before := text[:min(max(syntax.Offset-1, 0), int64(len(text)))]
	return 1 + bytes.Count(before, []byte("\n"))
}

// ExplainJSON rewords an error from a json.Decoder that was reading text.
func ExplainJSON(err error, text []byte) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("is not JSON: line %d: %w", LineOf(syntax, text), err)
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
