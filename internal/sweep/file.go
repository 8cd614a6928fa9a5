// Package sweep reads sweep files. It knows their shape, and nothing of what
// any flag means, so a new flag works in a sweep as it does on the command line.
package sweep

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xrash/smetrics"
	"go.yaml.in/yaml/v3"

	"epbench/internal/config"
	"epbench/internal/infile"
)

const (
	largestFile    = 256 << 10
	mostExclusions = 1000
)

// A File asks for every combination of each matrix's values, with the shared
// settings, but for those that an exclusion matches.
type File struct {
	Settings []Entry
	Matrices [][]Entry // at least one, which may be empty
	Exclude  [][]Entry
}

// An Entry is a flag, and a value or a list of them.
type Entry struct {
	Flag   string
	Line   int
	Values []Value
	Whole  string // the list taken as one value
}

// A Value is spelt as on the command line. A variable's null is config.Unset.
type Value struct {
	Text string
	Line int
}

var sections = []string{"settings", "matrix", "exclude"}

// Read takes the names of the flags that the file may set.
func Read(path string, flags []string) (*File, error) {
	text, err := infile.Read(path, largestFile)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	f, err := parse(text, flags)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func parse(text []byte, flags []string) (*File, error) {
	doc, err := parseYAML(string(text))
	if err != nil {
		return nil, err
	}
	pairs, err := doc.pairs(doc.root, "a sweep file must have the keys settings, matrix or exclude")
	if err != nil {
		return nil, err
	}
	f := &File{}
	for _, p := range pairs {
		switch {
		case p.key == "settings":
			f.Settings, err = doc.entries(p.value, flags)
		case p.key == "matrix":
			f.Matrices, err = doc.groups(p.value, flags)
		case p.key == "exclude":
			f.Exclude, err = doc.groups(p.value, flags)
			if len(f.Exclude) > mostExclusions || slices.ContainsFunc(f.Exclude, func(e []Entry) bool { return e == nil }) {
				err = fmt.Errorf("line %d: exclude takes up to %d exclusions, each with at least one flag", p.line, mostExclusions)
			}
		case slices.Contains(flags, p.key):
			err = fmt.Errorf("line %d: %s is a flag; indent it under settings or matrix", p.line, p.key)
		default:
			err = unknownKey(p, sections, "the keys are settings, matrix and exclude")
		}
		if err != nil {
			return nil, err
		}
	}
	if f.Settings == nil && f.Matrices == nil {
		return nil, errors.New("it has no settings and no matrix")
	}
	if f.Matrices == nil {
		f.Matrices = [][]Entry{nil}
	}
	return f, nil
}

// groups reads one mapping, or a list of them.
func (d *document) groups(node *yaml.Node, flags []string) (groups [][]Entry, err error) {
	for _, item := range d.items(node) {
		entries, err := d.entries(item, flags)
		if err != nil {
			return nil, err
		}
		if !isNull(item) {
			groups = append(groups, entries)
		}
	}
	return groups, nil
}

func (d *document) entries(node *yaml.Node, flags []string) (entries []Entry, err error) {
	pairs, err := d.pairs(node, "expected flags and their values, such as tokens: 128")
	if err != nil {
		return nil, err
	}
	for _, p := range pairs {
		if slices.Contains(sections, p.key) {
			return nil, fmt.Errorf("line %d: %s must not be indented", p.line, p.key)
		}
		if p.key == "env" || p.key == "unset-env" || strings.HasPrefix(p.key, config.EnvPrefix) && p.key != p.spelt {
			return nil, fmt.Errorf("line %d: give each variable a key of its own, such as env.UCX_TLS: tcp, or null to unset it", p.line)
		}
		if !slices.Contains(flags, p.key) && !strings.HasPrefix(p.key, config.EnvPrefix) {
			return nil, unknownKey(p, flags, "epbench --help lists the flags")
		}
		entry, err := d.entry(p)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func (d *document) entry(p pair) (Entry, error) {
	e := Entry{Flag: p.key, Line: p.line}
	for _, item := range d.items(p.value) {
		text, ok := d.spell(item, 0)
		if strings.HasPrefix(p.key, config.EnvPrefix) && isNull(d.resolve(item)) {
			text, ok = config.Unset, true
		}
		switch {
		case d.visits > mostVisits:
			return e, errTooManyValues
		case !ok:
			return e, fmt.Errorf("line %d: %s must have a value or a list of values", item.Line, p.key)
		}
		e.Values = append(e.Values, Value{text, item.Line})
	}
	if e.Values == nil {
		return e, fmt.Errorf("line %d: %s has an empty list", p.line, p.key)
	}
	var isText bool
	e.Whole, isText = d.spell(p.value, 0)
	if !isText { // The items were fine, so one of them is null.
		e.Whole = strings.Repeat(config.Unset, len(e.Values))
	}
	return e, nil
}

// spell writes a list as a comma list, and a list of lists as JSON, which --plan takes.
func (d *document) spell(node *yaml.Node, depth int) (text string, ok bool) {
	list := d.resolve(node)
	if list.Kind != yaml.SequenceNode {
		return d.scalar(node)
	}
	words := make([]string, len(list.Content))
	for i, item := range list.Content {
		if d.visits > mostVisits || depth > 2 {
			return "", false
		}
		if words[i], ok = d.spell(item, depth+1); !ok {
			return "", false
		}
	}
	text = strings.Join(words, ",")
	if depth > 0 || strings.HasPrefix(text, "[") {
		text = "[" + text + "]"
	}
	return text, true
}

func unknownKey(p pair, known []string, otherwise string) error {
	key := fmt.Sprintf("%.80s", p.key)
	distance := func(name string) int { return smetrics.WagnerFischer(key, name, 1, 1, 1) }
	if nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) }); distance(nearest) <= max(2, len(key)/3) {
		otherwise = "did you mean " + nearest + "?"
	}
	return fmt.Errorf("line %d: unknown key %.80q; %s", p.line, p.spelt, otherwise)
}
