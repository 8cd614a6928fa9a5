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
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	if document.Match(start) {
		return splitDocument(reader, found)
	}
	for line := 1; ; line++ {
		text, isLast, err := readLine(reader)
		switch {
		case len(text) > longestRecord:
			return fmt.Errorf("line %d is longer than the limit of %d MiB", line, longestRecord>>20)
		case errors.Is(err, io.ErrUnexpectedEOF):
			return fmt.Errorf("its compressed data is cut short at line %d", line)
		case err != nil:
			return err
		}
		splitLine(bytes.Trim(text, " \t\r\n\ufeff"), func(record []byte) { found(line, record) })
		if isLast {
			return nil
		}
	}
}

// readLine stops early once a line is past the limit. A bufio.Scanner would not
// do, as it searches a long line again from its start after every read.
func readLine(reader *bufio.Reader) (line []byte, isLast bool, err error) {
	for {
		part, err := reader.ReadSlice('\n')
		line = append(line, part...)
		if errors.Is(err, io.EOF) {
			return line, true, nil
		}
		if !errors.Is(err, bufio.ErrBufferFull) || len(line) > longestRecord {
			return line, false, err
		}
	}
}

// splitLine separates records that share a line, as when a truncated file was joined to another by cat or
// >>.
func splitLine(rest []byte, found func(record []byte)) {
	// An object inside a record may start as a record does. Ruling that out can take a
	// pass over the rest of the line, so it is done only for the first few pieces.
	const mostChecks = 8
	for pieces := 0; len(rest) > 0; pieces++ {
		end := 1 + bytes.Index(rest[1:], opening)
		if end == 0 || pieces < mostChecks && json.Valid(rest) {
			end = len(rest)
		}
		found(rest[:end])
		rest = rest[end:]
	}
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
