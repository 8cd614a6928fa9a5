package ring

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"epbench/internal/infile"
)

const largestInventory = 4 << 20

// ReadInventory reads JSON as editors save it. Several inventories in a row, as
// from one run on each host, make one.
func ReadInventory(r io.Reader) (inv Inventory, err error) {
	text, err := infile.ReadStream(r, largestInventory)
	if err != nil {
		return nil, err
	}
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var more Inventory
		err := decoder.Decode(&more)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("line %d is not JSON: %w", infile.LineOf(syntax, text), err)
		}
		switch {
		case errors.Is(err, io.EOF) && inv == nil:
			return nil, errors.New("it lists no host; make one with epbench ring inventory")
		case errors.Is(err, io.EOF):
			return inv, nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, errors.New("its JSON is cut short")
		case err != nil:
			return nil, err
		case len(inv)+len(more) > MaxHosts:
			return nil, errTooManyHosts
		}
		for _, node := range more {
			if slices.ContainsFunc(inv, func(n Node) bool { return n.Host == node.Host }) {
				return nil, fmt.Errorf("host %q appears twice", node.Host)
			}
			inv = append(inv, node)
		}
	}
}
