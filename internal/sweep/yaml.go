package sweep

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"epbench/internal/config"
)

// A document is YAML whose values are still text, so that 010 and 1e3 mean what
// they do on the command line, and still know their lines.
type document struct {
	root   *yaml.Node
	visits int
	open   []*yaml.Node // the mappings that are being merged into
}

// mostVisits bounds the work of parsing, since aliases can expand a small file enormously.
const mostVisits = 500_000

var errTooManyValues = fmt.Errorf("it has more than the limit of %d values, counting each use of an alias", mostVisits)

func parseYAML(text string) (*document, error) {
	d := &document{}
	decoder := yaml.NewDecoder(strings.NewReader(strings.ReplaceAll(text, "\u00a0", " "))) // text copied from a web page may be indented with no-break spaces
	for {
		var next yaml.Node
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF):
			return d, nil
		case err != nil:
			return nil, fmt.Errorf("not valid YAML: %.200s%s", strings.TrimPrefix(err.Error(), "yaml: "), tabHint(text))
		case isNull(next.Content[0]):
		case d.root != nil:
			return nil, fmt.Errorf("line %d: a second document begins; give matrix a list of matrices instead", next.Content[0].Line)
		default:
			d.root = next.Content[0]
		}
	}
}

func tabHint(text string) string {
	if strings.Contains(text, "\n\t") {
		return "; indent with spaces, not tabs"
	}
	return ""
}

func isNull(node *yaml.Node) bool { return node == nil || node.Tag == "!!null" }

func (d *document) resolve(node *yaml.Node) *yaml.Node {
	d.visits++
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// items returns a list's items. Any other node counts as a list of one.
func (d *document) items(node *yaml.Node) []*yaml.Node {
	if list := d.resolve(node); list.Kind == yaml.SequenceNode {
		return list.Content
	}
	return []*yaml.Node{node}
}

func (d *document) scalar(node *yaml.Node) (text string, ok bool) {
	node = d.resolve(node)
	return strings.TrimSpace(node.Value), node.Kind == yaml.ScalarNode && !isNull(node)
}

// A pair is a key, in the spelling of flags, and its value.
type pair struct {
	key, spelt string
	line       int
	value      *yaml.Node
}

// pairs reads a mapping, which may be left empty. Its own keys win over those that << merges in.
func (d *document) pairs(node *yaml.Node, expected string) (pairs []pair, err error) {
	mapping := d.resolve(node)
	switch {
	case d.visits > mostVisits:
		return nil, errTooManyValues
	case isNull(mapping):
		return nil, nil
	case mapping.Kind != yaml.MappingNode:
		return nil, fmt.Errorf("line %d: %s", node.Line, expected)
	case slices.Contains(d.open, mapping):
		return nil, fmt.Errorf("line %d: a mapping is merged into itself", node.Line)
	}
	d.open = append(d.open, mapping)
	defer func() { d.open = d.open[:len(d.open)-1] }()
	var merged []pair
	lines := map[string]int{}
	for both := range slices.Chunk(mapping.Content, 2) {
		spelt, _ := d.scalar(both[0])
		p := pair{strings.ReplaceAll(strings.ToLower(strings.TrimLeft(spelt, "-")), "_", "-"), spelt, both[0].Line, both[1]}
		if strings.HasPrefix(spelt, config.EnvPrefix) {
			p.key = spelt // Variables' names are spelled exactly.
		}
		if first, twice := lines[p.key]; twice {
			return nil, fmt.Errorf("line %d: %.80s is already set on line %d", p.line, p.key, first)
		}
		if both[0].Tag != "!!merge" {
			pairs = append(pairs, p)
			lines[p.key] = p.line
			continue
		}
		for _, item := range d.items(p.value) {
			more, err := d.pairs(item, expected)
			if err != nil {
				return nil, err
			}
			merged = append(merged, more...)
		}
	}
	for _, p := range merged {
		if _, own := lines[p.key]; !own {
			pairs = append(pairs, p)
			lines[p.key] = p.line
		}
	}
	return pairs, nil
}
