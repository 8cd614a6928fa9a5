package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
)

// longestRecord leaves room for a path between each pair of some hundreds of ranks.
const longestRecord = 256 << 20

// opening starts every record that epbench writes. No string can hold it, since
// its quotes would be escaped.
var opening = []byte(`{"schema":`)

// document matches the start of a list, or of a record that is spread over lines.
var document = regexp.MustCompile(`\A\s*(\[\s*[{\]]|\{\s*\n\s*")`)

// split calls found with each stretch of input that should be a record.
func split(input io.Reader, found func(line int, text []byte)) error {
	reader := bufio.NewReaderSize(input, 64<<10)
	start, err := reader.Peek(4 << 10)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if document.Match(start) {
		return splitDocument(reader, found)
	}
	lines := bufio.NewScanner(reader)
	lines.Buffer(make([]byte, 64<<10), longestRecord)
	line := 1
	for ; lines.Scan(); line++ {
		// Records share a line where a torn file was joined to another by cat or >>.
		for rest := bytes.Trim(lines.Bytes(), " \t\r\ufeff"); len(rest) > 0; {
			end := 1 + bytes.Index(rest[1:], opening)
			if end == 0 || json.Valid(rest) {
				end = len(rest)
			}
			found(line, bytes.Clone(rest[:end]))
			rest = rest[end:]
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than the limit of %d MiB", line, longestRecord>>20)
	}
	return lines.Err()
}

// splitDocument takes lists and records one after another, as jq prints them.
func splitDocument(input io.Reader, found func(line int, text []byte)) error {
	text, err := io.ReadAll(input)
	if err != nil {
		return err
	}
	decoder, line, counted := json.NewDecoder(bytes.NewReader(text)), 1, 0
	for depth := 0; ; {
		next := bytes.TrimLeft(text[decoder.InputOffset():], ", \t\r\n")
		offset := len(text) - len(next)
		line, counted = line+bytes.Count(text[counted:offset], []byte("\n")), offset
		switch {
		case len(next) == 0 && depth == 0:
			return nil
		case len(next) == 0:
			err = io.ErrUnexpectedEOF
		case next[0] == '[':
			_, err = decoder.Token()
			depth++
		case next[0] == ']':
			_, err = decoder.Token()
			depth--
		default:
			var value json.RawMessage
			if err = decoder.Decode(&value); err == nil {
				found(line, value)
			}
		}
		if err != nil {
			return fmt.Errorf("the JSON from line %d on is cut short or damaged: %w", line, err)
		}
	}
}
