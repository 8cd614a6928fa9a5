package sweep

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// A document is YAML whose values are still text, so that 010 and 1e3 mean what
// they do on the command line, and still know their lines.
type document struct {
	root    ast.Node
	targets map[*ast.AliasNode]ast.Node
	anchors map[string]ast.Node
	visits  int
}

// These limits stop a small file from costing much.
const (
	mostVisits = 1_000_000 // aliases can multiply nodes
	mostDepth  = 16
)

func parseYAML(text string) (*document, error) {
	// The lexer miscounts lines that end in CRLF.
	tokens := lexer.Tokenize(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text))
	if err := checkDepth(tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		return nil, fmt.Errorf("line %d: not valid YAML: %.200s", syntax.GetToken().Position.Line, syntax.GetMessage())
	} else if err != nil {
		return nil, fmt.Errorf("not valid YAML: %w", err)
	}
	d := &document{targets: map[*ast.AliasNode]ast.Node{}, anchors: map[string]ast.Node{}}
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if d.root != nil {
			return nil, fmt.Errorf("line %d: a second document begins; give matrix a list of matrices instead", lineOf(doc.Body))
		}
		d.root = doc.Body
		ast.Walk(d, d.root)
	}
	return d, nil
}

func checkDepth(tokens token.Tokens) error {
	depth := 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			depth++
		case token.SequenceEndType, token.MappingEndType:
			depth--
		}
		if depth > mostDepth || t.Type == token.SequenceEntryType && t.Position.Column > 8*mostDepth {
			return fmt.Errorf("line %d: lists are nested too deeply", t.Position.Line)
		}
	}
	return nil
}

// Visit ties each alias to the last anchor of its name before it.
func (d *document) Visit(node ast.Node) ast.Visitor {
	switch n := node.(type) {
	case *ast.AnchorNode:
		ast.Walk(d, n.Value) // first, so that nothing can contain itself
		d.anchors[n.Name.String()] = n.Value
		return nil
	case *ast.AliasNode:
		if target, known := d.anchors[n.Value.String()]; known {
			d.targets[n] = target
		}
	}
	return d
}

// resolve leaves an alias that has no anchor, which then fits nowhere.
func (d *document) resolve(node ast.Node) ast.Node {
	if d.visits++; d.overspent() != nil {
		return nil
	}
	switch n := node.(type) {
	case *ast.AnchorNode:
		return d.resolve(n.Value)
	case *ast.TagNode:
		return d.resolve(n.Value)
	case *ast.AliasNode:
		if target, known := d.targets[n]; known {
			return d.resolve(target)
		}
	}
	return node
}

func (d *document) overspent() error {
	if d.visits > mostVisits {
		return errors.New("its aliases make too many values")
	}
	return nil
}

// items takes anything but a list for a list of one.
func (d *document) items(node ast.Node) []ast.Node {
	if list, ok := d.resolve(node).(*ast.SequenceNode); ok {
		return list.Values
	}
	return []ast.Node{node}
}

func (d *document) scalar(node ast.Node) (text string, ok bool) {
	switch n := d.resolve(node).(type) {
	case *ast.LiteralNode:
		return strings.TrimSpace(n.Value.Value), true
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
		return strings.TrimSpace(n.GetToken().Value), true
	}
	return "", d.overspent() != nil
}

// A pair is a key, in the spelling of flags, and its value.
type pair struct {
	key, spelt string
	line       int
	value      ast.Node
}

// pairs reads a mapping, which may be left empty. Its own keys win over those that << merges in.
func (d *document) pairs(node ast.Node, expected string) (pairs []pair, err error) {
	resolved := d.resolve(node)
	mapping, ok := resolved.(*ast.MappingNode)
	if resolved == nil || resolved.Type() == ast.NullType {
		return nil, d.overspent()
	} else if !ok {
		return nil, fmt.Errorf("line %d: %s", lineOf(node), expected)
	}
	var merged []pair
	index := func(key string) int { return slices.IndexFunc(pairs, func(p pair) bool { return p.key == key }) }
	for _, v := range mapping.Values {
		if v.Key.IsMergeKey() {
			for _, item := range d.items(v.Value) {
				more, err := d.pairs(item, expected)
				if err != nil {
					return nil, err
				}
				merged = append(merged, more...)
			}
			continue
		}
		spelt, _ := d.scalar(v.Key)
		key := strings.ReplaceAll(strings.ToLower(strings.TrimLeft(spelt, "-")), "_", "-")
		if first := index(key); first >= 0 {
			return nil, fmt.Errorf("line %d: %.80s is already set on line %d", lineOf(v.Key), key, pairs[first].line)
		}
		pairs = append(pairs, pair{key, spelt, lineOf(v.Key), v.Value})
	}
	for _, p := range merged {
		if index(p.key) < 0 {
			pairs = append(pairs, p)
		}
	}
	return pairs, nil
}

func lineOf(node ast.Node) int {
	if node == nil || node.GetToken() == nil {
		return 0
	}
	return node.GetToken().Position.Line
}
