package workload

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"epbench/internal/infile"
)

const maxConfigSize = 16 << 20

// ReadModel reads a config, or the one in a folder. An alias counts only where
// there is no such file, since a model's folder often has that name.
func ReadModel(name string) (Model, error) {
	path, err := FindConfig(name)
	if errors.Is(err, fs.ErrNotExist) {
		if preset, found := presetByAlias(name); found {
			return preset, nil
		}
		err = unknownModelError(name)
	}
	if err != nil {
		return Model{}, err
	}
	text, err := infile.Read(path, maxConfigSize)
	if err != nil {
		return Model{}, err
	}
	model, err := parseModel(text)
	model.Name = name
	return model, err
}

// unknownModelError only suggests the preset for a name such as deepseek-ai/DeepSeek-R1,
// which may as well be a mistyped path.
func unknownModelError(name string) error {
	const problem = "is neither a preset nor a file"
	last := filepath.Base(name)
	_, isPreset := Preset(last)
	_, isAlias := presetByAlias(last)
	if isPreset || isAlias {
		return fmt.Errorf("%s; for the preset, give --model=%s", problem, strings.ToLower(last))
	}
	return errors.New(problem + "; epbench models lists the presets")
}

// FindConfig returns the file that ReadModel reads for a path, which may name a folder.
// It leaves most reasons why a file cannot be read to infile, which words them.
func FindConfig(path string) (string, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) && !strings.HasPrefix(path, "~/") {
		return "", err
	}
	if isFolder := err == nil && info.IsDir(); !isFolder {
		return path, nil
	}
	for _, name := range []string{"config.json", "params.json"} {
		if _, err := os.Stat(filepath.Join(path, name)); !errors.Is(err, fs.ErrNotExist) {
			return filepath.Join(path, name), nil
		}
	}
	return "", errors.New("is a folder with no config.json or params.json")
}

// Python writes Infinity and NaN bare, and hybrid models' configs have the first.
var stringOrNonNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)

func quoteNonNumber(match []byte) []byte {
	if match[0] == '"' {
		return match
	}
	return fmt.Appendf(nil, "%q", match)
}

func parseModel(text []byte) (m Model, err error) {
	text = stringOrNonNumber.ReplaceAllFunc(text, quoteNonNumber)
	var top map[string]any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&top); err != nil {
		return m, infile.ExplainJSON(err, text)
	}
	if decoder.More() {
		return m, errors.New("has more text after its JSON object")
	}
	return sectionsOf(top).model()
}

// A modelConfig is the objects that may describe the language model, innermost first.
type modelConfig []map[string]any

func sectionsOf(object map[string]any) (sections modelConfig) {
	for _, key := range sectionKeys {
		inner, isSection := object[key].(map[string]any)
		if !isSection {
			continue
		}
		// Anywhere else, top_k is about sampling.
		if strings.HasPrefix(key, "moe") && inner["moe_top_k"] == nil {
			inner["moe_top_k"] = inner["top_k"]
		}
		sections = append(sections, sectionsOf(inner)...)
	}
	return append(sections, object)
}

func (c modelConfig) model() (m Model, err error) {
	m.Lacks = map[string]string{}
	unknown := c.unknownKeys()
	m.Experts = c.shapeFigure(&m, "experts", expertsKeys)
	m.TopK = c.shapeFigure(&m, "topk", topKKeys)
	m.Hidden = c.shapeFigure(&m, "hidden", latentKeys)
	if m.Hidden == 0 && m.Lacks["hidden"] == "" {
		m.Hidden = c.shapeFigure(&m, "hidden", hiddenKeys)
	}
	if m.Experts < 2 && m.Lacks["experts"] == "" { // dense members of a family have one
		m.Experts = 0
		m.Lacks["experts"] = "has no experts under any key that is known, so it may not be a mixture-of-experts model"
	}
	if unknown != nil {
		m.warn("the model has keys that look like routing and are not understood, so the routing may not be its own: %.300s",
			strings.Join(unknown, ", "))
	}
	if err := c.readRouter(&m); err != nil {
		return m, err
	}
	m.Layers, m.MoELayers, err = c.layers()
	switch {
	case err != nil:
		m.warn("the model's MoE layers are not known: %v", err)
	case m.Experts == 0 && m.MoELayers != nil:
		m.MoELayers = nil
		m.warn("the model's MoE layers are not known, since its config names no experts")
	case m.Layers == 0:
		m.warn("the model's MoE layers are not known, since no known key gives its number of layers, so there is no forward_us")
	case m.MoELayers == nil:
		m.warn("by its config, none of the model's %d layers has experts, so there is no forward_us", m.Layers)
	}
	return m, nil
}

func (m *Model) warn(format string, args ...any) {
	m.Warnings = append(m.Warnings, fmt.Sprintf(format, args...))
}

// shapeFigure reads one number of the shape. A missing one is no error, since a flag may give it instead.
func (c modelConfig) shapeFigure(m *Model, flag string, keys []string) int {
	value, err := c.figure(keys...)
	if err != nil {
		m.Lacks[flag] = err.Error()
	}
	return value
}

// readRouter reads the groups and the experts that cause no traffic. Groups that cannot be read
// get a warning, as do those that are only half given, since most routings have no need of them.
func (c modelConfig) readRouter(m *Model) error {
	groups, groupsErr := c.figure(groupsKeys...)
	chosen, chosenErr := c.figure(chosenKeys...)
	zeroExperts, zeroErr := c.figure(zeroExpertsKeys...)
	switch err := cmp.Or(groupsErr, chosenErr); {
	case err != nil:
		m.warn("the model's groups are not known, so no routing or map follows them: %v; for groups, give --routing=grouped:G:N", err)
	case chosen > 0 && chosen < groups:
		m.Groups = Groups{Count: groups, Chosen: chosen}
	case groups > 1 && chosen == 0:
		m.warn("the model has %d groups of experts, but no known key says how many a token picks; give --routing=grouped:%[1]d:N", groups)
	case groups == 0 && chosen > 1:
		m.warn("the model's tokens pick within %d groups, but no known key says of how many; give --routing=grouped:G:%[1]d", chosen)
	}
	m.ZeroExperts = zeroExperts
	if c.value("model_type") == "zaya" { // its router has a skip expert that no key mentions
		m.ZeroExperts = 1
	}
	return zeroErr
}

// unknownKeys lists the keys that are set, look like routing, and are not read.
func (c modelConfig) unknownKeys() (keys []string) {
	for _, section := range c {
		for key, value := range section {
			lower := strings.ToLower(key)
			unset := slices.Contains([]string{"<nil>", "false", "0", "0.0", "", "[]", "map[]"}, fmt.Sprint(value))
			if !unset && routingKey.MatchString(lower) && !harmlessKey.MatchString(lower) && !slices.Contains(knownKeys, key) {
				keys = append(keys, strconv.Quote(key))
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// value is nil if no section sets the key.
func (c modelConfig) value(key string) any {
	for _, section := range c {
		if section[key] != nil {
			return section[key]
		}
	}
	return nil
}

// figure passes over null, false and 0, which configs use for what does not apply.
func (c modelConfig) figure(keys ...string) (int, error) {
	for _, section := range c {
		for _, key := range keys {
			value := section[key]
			if byLayer, ok := value.([]any); ok && len(byLayer) > 0 && allAlike(byLayer) {
				value = byLayer[0]
			}
			if value == nil || value == false {
				continue
			}
			number, _ := value.(json.Number)
			figure, err := number.Float64()
			if err != nil || figure < 0 || figure > math.MaxInt32 || figure != math.Trunc(figure) {
				shown, _ := json.Marshal(value) // it came from JSON
				return 0, fmt.Errorf("its %s is %.40s, and must be one whole number", key, shown)
			}
			if figure > 0 {
				return int(figure), nil
			}
		}
	}
	return 0, nil
}

func allAlike(values []any) bool {
	for _, value := range values {
		if number, ok := value.(json.Number); !ok || number != values[0] {
			return false
		}
	}
	return true
}
