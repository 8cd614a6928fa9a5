package trace

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxCells bounds the layers times the experts of a CSV file, whose few rows may name a huge table.
const maxCells = 1 << 24

var (
	layerTitle  = regexp.MustCompile(`^layer(_?(id|idx|index))?$`)
	expertTitle = regexp.MustCompile(`^(logical_?)?expert(_?(id|idx|index))?$`)
	countTitle  = regexp.MustCompile(`^((logical|token)_?)?counts?$|^(num_?)?tokens$|^load$`)
	// numberedTitle heads one expert's column.
	numberedTitle = regexp.MustCompile(`^(?:expert_?|e)?(\d+)$`)
	// groupedDigits may be a thousand, or one with three decimals.
	groupedDigits = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
)

// A csvHeader says which columns hold what. A table has either a row for each
// layer and expert, as SGLang writes it, or a column for each expert.
type csvHeader struct {
	titles               []string
	layer, expert, count int         // -1 if absent
	expertOf             map[int]int // by column
}

func newCSVHeader(cells []string) (h csvHeader, found bool) {
	h.titles = titlesOf(cells)
	h.layer = slices.IndexFunc(h.titles, layerTitle.MatchString)
	h.expert = slices.IndexFunc(h.titles, expertTitle.MatchString)
	h.count = slices.IndexFunc(h.titles, countTitle.MatchString)
	if h.expert >= 0 && h.count >= 0 {
		return h, h.layer >= 0
	}
	h.expertOf = map[int]int{}
	for column, title := range h.titles {
		if match := numberedTitle.FindStringSubmatch(title); match != nil {
			h.expertOf[column], _ = strconv.Atoi(match[1]) // too many digits give an id that is out of range
		}
	}
	return h, h.layer >= 0 && len(h.expertOf) > 1
}

func titlesOf(cells []string) (titles []string) {
	for _, cell := range cells {
		titles = append(titles, strings.Join(strings.Fields(strings.ToLower(cell)), "_"))
	}
	return titles
}

// findCSVHeader returns a reader that has just read the header, which may follow some lines of title.
func findCSVHeader(text []byte) (*csv.Reader, csvHeader, bool) {
	const mostTitleRows = 20
	for _, separator := range ",;\t|" {
		reader := csv.NewReader(bytes.NewReader(text))
		reader.Comma = separator
		reader.FieldsPerRecord = -1
		reader.LazyQuotes = true
		for range mostTitleRows {
			cells, _ := reader.Read() // a line that cannot be read is no header
			if header, found := newCSVHeader(cells); found {
				return reader, header, true
			}
		}
	}
	return nil, csvHeader{}, false
}

// A countTable sums a CSV file's counts. Files of several ranks may thus be joined into one.
type countTable struct {
	csvHeader
	expected        Expected
	counts          map[[2]int]float64 // by layer and expert
	layers, experts int                // that the ids so far need
}

// parseCSV reads load statistics.
func parseCSV(text []byte, expected Expected, progress func()) (*Trace, error) {
	if !bytes.Contains(text, []byte("\n")) { // as Excel's "CSV (Macintosh)" ends its lines
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	reader, header, found := findCSVHeader(text)
	if !found {
		return nil, fmt.Errorf("is neither a .npy file nor JSON, nor CSV with the columns layer_id, expert_id and count: "+
			"it starts with %.30q", bytes.TrimSpace(text))
	}
	table := countTable{csvHeader: header, expected: expected, counts: map[[2]int]float64{}}
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return table.trace()
		} else if err != nil {
			return nil, fmt.Errorf("is not CSV: %w", err)
		}
		if err := table.addRow(cells); err != nil {
			line, _ := reader.FieldPos(0)
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		progress()
	}
}

func (t *countTable) addRow(cells []string) error {
	blank := strings.TrimSpace(strings.Join(cells, "")) == ""
	if blank || strings.HasPrefix(cells[0], "#") || slices.Equal(titlesOf(cells), t.titles) {
		return nil
	}
	if len(cells) > len(t.titles) && strings.TrimSpace(strings.Join(cells[len(t.titles):], "")) != "" {
		return fmt.Errorf("has %d cells, but the header has %d", len(cells), len(t.titles))
	}
	layer, err := t.id(cells, t.layer)
	if err != nil {
		return err
	}
	if t.expertOf == nil {
		expert, err := t.id(cells, t.expert)
		if err != nil {
			return err
		}
		return t.add(layer, expert, cells, t.count)
	}
	for column := range t.titles {
		if expert, isCount := t.expertOf[column]; isCount {
			if err := t.add(layer, expert, cells, column); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *countTable) add(layer, expert int, cells []string, column int) error {
	count, err := t.number(cells, column)
	switch {
	case err != nil:
		return err
	case layer >= maxLayers:
		return fmt.Errorf("layer %d is past the limit of %d layers", layer, maxLayers)
	case expert >= maxCells || !t.expected.ExpertsAssumed && expert >= t.expected.Experts+t.expected.ZeroExperts:
		return fmt.Errorf("expert id %d is out of range: there are %d experts", expert, t.expected.Experts)
	}
	t.counts[[2]int{layer, expert}] += count
	t.layers = max(t.layers, layer+1)
	t.experts = max(t.experts, expert+1)
	return nil
}

func (t *countTable) number(cells []string, column int) (float64, error) {
	if column >= len(cells) {
		return 0, fmt.Errorf("has no %s", t.titles[column])
	}
	cell := strings.TrimSpace(cells[column])
	number, err := strconv.ParseFloat(cell, 64)
	if err != nil || !(number >= 0 && number <= 1<<53) || groupedDigits.MatchString(cell) {
		return 0, fmt.Errorf("its %s is %.30q, and must be a number from 0, with no separator of thousands", t.titles[column], cell)
	}
	return number, nil
}

func (t *countTable) id(cells []string, column int) (int, error) {
	number, err := t.number(cells, column)
	if err == nil && number != math.Trunc(number) {
		err = fmt.Errorf("its %s is %g, and must be a whole number", t.titles[column], number)
	}
	return int(number), err
}

// checkColumns makes sure that a table with a column for each expert leaves none out.
func (t *countTable) checkColumns() error {
	ids := slices.Compact(slices.Sorted(maps.Values(t.expertOf)))
	for expert, id := range ids {
		if id != expert {
			return fmt.Errorf("has no column for expert %d; ids start at 0, and each expert needs a column", expert)
		}
	}
	e := t.expected
	if !e.ExpertsAssumed && len(ids) != e.Experts && len(ids) != e.Experts+e.ZeroExperts {
		return fmt.Errorf("has columns for %d experts, but there are %d", len(ids), e.Experts)
	}
	return nil
}

// trace builds the Trace. An expert with no row counts as never picked.
func (t *countTable) trace() (*Trace, error) {
	experts := t.expected.Experts
	if t.expected.ExpertsAssumed {
		experts = t.experts
	} else if t.experts > experts {
		experts += t.expected.ZeroExperts
	}
	if len(t.counts) == 0 {
		return nil, errors.New("has no rows under its header")
	}
	if t.expertOf != nil {
		if err := t.checkColumns(); err != nil {
			return nil, err
		}
	}
	if t.layers*experts > maxCells {
		return nil, fmt.Errorf("its %d layers of %d experts are more than the limit of %d counts", t.layers, experts, maxCells)
	}
	table := &lists{shape: []int64{int64(t.layers), int64(experts)}, values: make([]float64, t.layers*experts)}
	for at, count := range t.counts {
		table.values[at[0]*experts+at[1]] = count
	}
	loads, err := fromCounts([]*lists{table}, t.expected)
	if err == nil && t.experts < loads.Experts {
		loads.Warnings = append(loads.Warnings, fmt.Sprintf("the trace's highest expert id is %d, but there are %d experts, "+
			"so the rest get no tokens; check --experts or --model", t.experts-1, loads.Experts))
	}
	return loads, err
}
