// Package python times the libraries that only Python can call.
//
// Each rank starts one child in the user's own interpreter. The child runs a driver
// that is embedded here, and an adapter that maps the library's calls and layouts. It
// takes and times whole batches of steps, so nothing of Go is inside the clock. It never
// judges data: that comes back through shared memory, to the same checker as any engine's.
package python

import (
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"epbench/internal/config"
	"epbench/internal/engine"
)

//go:embed driver/*.py driver/epbench/*.py driver/epbench/adapters/*.py
var driver embed.FS

// A Library is an adapter's file. Its header is data, so a case can be refused
// without starting Python.
type Library struct {
	// Name is the value of --engine, and Filename what tracebacks call the source.
	Name, Filename, Source string
	Header
}

// A Header is the YAML in the comment that runs from "# /// epbench" to "# ///".
type Header struct {
	Summary string
	// Install names the package that provides the library.
	Install string
	// Modules are the library's top-level Python packages. A rank that is stuck in one of
	// them may only be waiting for a peer, so it is not blamed for a hang.
	Modules []string
	// Transports has an entry for each device that the library runs on: what carries its rows there.
	Transports map[string]string
	// Initiator is who starts network transfers: "host", "gpu" or "proxy".
	Initiator string
	Features  []Feature
	// Options are the keys of --engine-option, with their defaults. A value must have its default's type.
	Options   map[string]any
	Protocols map[engine.Protocol]Limits
}

// A Feature is something that an adapter offers beyond plain steps.
type Feature string

// The features.
const (
	Control Feature = "control"
	Masks   Feature = "masks"
	Elastic Feature = "elastic"
	Graph   Feature = "graph"
	Hooks   Feature = "hooks"
)

var features = []Feature{Control, Masks, Elastic, Graph, Hooks}

// Has says whether the library offers a feature under any protocol.
func (h Header) Has(feature Feature) bool {
	for protocol := range h.Protocols {
		if h.hasUnder(protocol, feature) {
			return true
		}
	}
	return false
}

func (h Header) hasUnder(protocol engine.Protocol, feature Feature) bool {
	return slices.Contains(h.Features, feature) || slices.Contains(h.Protocols[protocol].Features, feature)
}

// Embedded returns the adapters that are built in.
func Embedded() (libraries []*Library) {
	files, _ := fs.Glob(driver, "driver/epbench/adapters/[a-z]*.py") // the pattern is well formed
	for _, file := range files {
		source, _ := driver.ReadFile(file) // it has just been listed
		name := strings.ReplaceAll(strings.TrimSuffix(path.Base(file), ".py"), "_", "-")
		library, err := Parse(name, strings.TrimPrefix(file, "driver/"), string(source))
		if err != nil {
			panic(err)
		}
		libraries = append(libraries, library)
	}
	return libraries
}

// Parse reads the header of an adapter's source.
func Parse(name, filename, source string) (*Library, error) {
	l := &Library{Name: name, Filename: filename, Source: source, Header: Header{Initiator: "host"}}
	text, err := headerOf(source)
	if err == nil {
		decoder := yaml.NewDecoder(strings.NewReader(text))
		decoder.KnownFields(true)
		err = decoder.Decode(&l.Header)
	}
	if err == nil || errors.Is(err, io.EOF) {
		err = l.validate()
	}
	if e, ok := errors.AsType[headerError](err); ok {
		return nil, fmt.Errorf("%s:%d: %w", filename, e.lineIn(text), err)
	}
	if err != nil {
		// YAML's own errors give the line, but also the names of Go's types.
		return nil, fmt.Errorf("%s: %s", filename, yamlJargon.Replace(err.Error()))
	}
	return l, nil
}

var yamlJargon = strings.NewReplacer("yaml: unmarshal errors:\n  ", "", "yaml: ", "",
	"not found in type python.Header", "is not a key of the header",
	"not found in type python.Limits", "is not a key of a protocol")

// A headerError is an invalid value in a header that is valid YAML. The word identifies its line.
type headerError struct{ word, text string }

func (e headerError) Error() string { return e.text }

// lineIn gives the first line of the header that has the word, or else the header's first.
func (e headerError) lineIn(header string) int {
	word := regexp.MustCompile(`(?m)[ \[{,"']` + regexp.QuoteMeta(e.word) + `([ \]},:"']|$)`)
	start := len(header) - len(strings.TrimLeft(header, "\n"))
	if found := word.FindStringIndex(header); found != nil {
		start = found[0]
	}
	return 1 + strings.Count(header[:start], "\n")
}

// headerOf keeps a blank line for each line before the header, so that YAML's errors give the file's line numbers.
func headerOf(source string) (string, error) {
	var text strings.Builder
	inside := false
	for line := range strings.Lines(source) {
		line = strings.TrimRight(line, " \t\r\n")
		switch {
		case !inside:
			inside = line == "# /// epbench"
		case line == "# ///":
			return text.String(), nil
		default:
			text.WriteString(strings.TrimPrefix(line, "#"))
		}
		text.WriteByte('\n')
	}
	return "", errors.New(`there is no header from a line "# /// epbench" to a line "# ///"; see epbench engines --template`)
}

var identifier = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)

func (h Header) validate() error {
	if len(h.Transports) == 0 || len(h.Protocols) == 0 {
		return headerError{"protocols", "the header must have transports and protocols"}
	}
	problems := []error{among("initiator", h.Initiator, "host", "gpu", "proxy")}
	for device := range h.Transports {
		problems = append(problems, among("device", device, config.DeviceCPU, config.DeviceCUDA))
	}
	for protocol, limits := range h.Protocols {
		problems = append(problems, among("protocol", protocol, engine.LL, engine.HT), limits.validate())
		for _, feature := range slices.Concat(h.Features, limits.Features) {
			problems = append(problems, among("feature", feature, features...))
		}
		if !identifier.MatchString(limits.Adapter) {
			text := fmt.Sprintf("the protocol %s must name its adapter's class", protocol)
			problems = append(problems, headerError{string(protocol), text})
		}
	}
	for _, problem := range problems {
		if problem != nil {
			return problem
		}
	}
	return nil
}

func among[T comparable](what string, value T, allowed ...T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return headerError{fmt.Sprint(value), fmt.Sprintf("the header has the %s %v, which is not one of %v", what, value, allowed)}
}
