package report

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"

	quickjson "github.com/goccy/go-json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"epbench/internal/lists"
)

var (
	errNoRecords = errors.New("holds no epbench records")
	errNotRecord = errors.New("is not an epbench record, which has a schema, a mode and a status")
	errNotJSON   = errors.New("is not JSON, and was skipped")
	errVerdict   = errors.New("is a verdict, not a record, and was skipped")
	errTorn      = errors.New("is cut short or damaged, and was skipped")
)

// A piece is the text of what should be one record, and then what it proved to be.
type piece struct {
	line   int
	text   []byte
	record *Record
	err    error
}

func readFile(path string) (records []*Record, warnings []string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	return readStream(path, file)
}

// gzipMagic starts a compressed file, whatever it is called.
const gzipMagic = "\x1f\x8b"

// readStream decodes on all cores while it reads, and holds little of the text at a time.
func readStream(path string, stored io.Reader) (records []*Record, warnings []string, err error) {
	buffered := bufio.NewReader(stored)
	var input io.Reader = buffered
	if start, _ := buffered.Peek(len(gzipMagic)); string(start) == gzipMagic {
		if input, err = gzip.NewReader(buffered); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", path, err)
		}
	}

	var pieces []*piece
	var decoders sync.WaitGroup
	queue := make(chan *piece, 256)
	for range runtime.GOMAXPROCS(0) {
		decoders.Go(func() {
			for p := range queue {
				p.record, p.err = decode(p.text)
				p.text = nil
			}
		})
	}
	err = split(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), func(line int, text []byte) {
		pieces = append(pieces, &piece{line: line, text: text})
		queue <- pieces[len(pieces)-1]
	})
	close(queue)
	decoders.Wait()
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return collectRecords(path, pieces)
}

// collectRecords skips text that is not JSON, such as a kill or a full disk leaves. Valid JSON that is not
// a record cannot come from those, and is an error.
func collectRecords(path string, pieces []*piece) (records []*Record, warnings []string, err error) {
	const mostWarnings = 10
	ours := func(p *piece) bool {
		return !errors.Is(p.err, errNotRecord) && !errors.Is(p.err, errNotJSON) && !errors.Is(p.err, errVerdict)
	}
	if len(pieces) > 0 && !slices.ContainsFunc(pieces, ours) {
		return nil, nil, fmt.Errorf("%s: %w; --output=FILE.jsonl writes them", path, errNoRecords)
	}
	for _, p := range pieces {
		switch {
		case p.err == nil:
			records = append(records, p.record)
		case errors.Is(p.err, errTorn) || errors.Is(p.err, errNotJSON) || errors.Is(p.err, errVerdict):
			warnings = append(warnings, fmt.Sprintf("%s: line %d %v", path, p.line, p.err))
		default:
			return nil, nil, fmt.Errorf("%s: line %d %w", path, p.line, p.err)
		}
	}
	if more := len(warnings) - mostWarnings; more > 0 {
		warnings = append(warnings[:mostWarnings], fmt.Sprintf("%s: %s skipped as well", path, lists.Count(more, "line")))
	}
	return records, warnings, nil
}

func decode(text []byte) (*Record, error) {
	r := new(Record)
	err := quickjson.Unmarshal(text, r)
	if err != nil { // the standard decoder takes five times as long, and explains better
		r = new(Record)
		err = json.Unmarshal(text, r)
	}
	if syntax, isBroken := errors.AsType[*json.SyntaxError](err); isBroken {
		switch {
		case text[0] != '{' && text[0] != 0:
			return nil, errNotJSON
		case syntax.Offset < int64(len(text)):
			return nil, fmt.Errorf("%w: %w", errTorn, err)
		}
		return nil, errTorn
	}
	if err != nil { // a newer schema may have changed any field's type
		var loose map[string]any
		if json.Unmarshal(text, &loose) != nil {
			return nil, errNotRecord
		}
		r.Version, _ = loose["version"].(string)
		if schema, isNumber := loose["schema"].(float64); isNumber {
			r.Schema = int(schema)
		} else if loose["schema"] != nil && loose["mode"] != nil {
			r.Schema = Schema // and err says what is wrong with it
		}
	}
	switch {
	case r.Schema > Schema:
		return nil, fmt.Errorf("has schema %d, from epbench %s, and this one reads up to schema %d; use a newer epbench",
			r.Schema, cmp.Or(r.Version, "of an unknown version"), Schema)
	case r.Schema < 1 && r.Mode != "" && bytes.HasPrefix(text, []byte(`{"verdict":`)):
		return nil, errVerdict // A sweep with a baseline prints these after its records.
	case r.Schema < 1 || err == nil && (r.Mode == "" || r.Status == ""):
		return nil, errNotRecord
	case err != nil:
		return nil, fmt.Errorf("does not fit schema %d: %w", r.Schema, err)
	case r.Status != StatusOK && r.Status != StatusWrong && r.Status != StatusFailed:
		return nil, fmt.Errorf("has the status %q, which is not ok, wrong or failed", r.Status)
	}
	return r, nil
}
