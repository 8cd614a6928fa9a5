package workload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"epbench/internal/infile"
)

const maxConfigSize = 16 << 20

// What config.json calls each figure, the more particular name first.
var (
	expertsKeys = []string{"n_routed_experts", "num_experts", "num_local_experts", "moe_num_experts"}
	topKKeys    = []string{"num_experts_per_tok", "num_experts_per_token", "experts_per_token", "top_k_experts", "moe_top_k", "moe_topk", "moe_k"}
	latentKeys  = []string{"routed_expert_hidden_size", "moe_latent_size", "moe_hidden_size"}
	hiddenKeys  = []string{"hidden_size", "d_model"}
	groupsKeys  = []string{"n_group", "num_expert_group"}
	chosenKeys  = []string{"topk_group"}
	layersKeys  = []string{"num_hidden_layers", "n_layers"}

	// Where multimodal models keep their language model, and DBRX its experts.
	sectionKeys = []string{"text_config", "llm_config", "language_config", "thinker_config", "ffn_config"}
)

// ReadModel reads a Hugging Face config.json, or the one in a folder.
func ReadModel(path string) (Model, error) {
	name := path
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && !strings.HasPrefix(path, "~/") {
		return Model{}, errors.New("is neither a preset nor a file; epbench models lists the presets")
	} else if err == nil && info.IsDir() {
		path = filepath.Join(path, "config.json")
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return Model{}, errors.New("is a folder with no config.json")
		}
	}
	file, size, err := infile.Open(path, maxConfigSize)
	if err != nil {
		return Model{}, err
	}
	defer func() { _ = file.Close() }() // only read
	model, err := parseModel(file, size)
	model.Name = name
	return model, err
}

// Python writes Infinity and NaN bare, and hybrid models' configs have the first.
var stringOrNonNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)

func quoteNonNumber(match []byte) []byte {
	if match[0] == '"' {
		return match
	}
	return fmt.Appendf(nil, "%q", match)
}

func parseModel(file io.ReaderAt, size int64) (m Model, err error) {
	text, err := infile.ReadText(file, size)
	if err != nil {
		return m, err
	}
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
	sections, latent := sectionsOf(top), 0
	for _, figure := range []struct {
		value *int
		keys  []string
	}{
		{&m.Experts, expertsKeys}, {&m.TopK, topKKeys}, {&latent, latentKeys}, {&m.Hidden, hiddenKeys},
		{&m.Groups.Count, groupsKeys}, {&m.Groups.Chosen, chosenKeys}, {&m.Layers, layersKeys},
	} {
		if *figure.value, err = findFigure(sections, figure.keys); err != nil {
			return m, err
		}
	}
	if latent > 0 {
		m.Hidden = latent
	}
	if m.Groups.Chosen == 0 || m.Groups.Chosen >= m.Groups.Count { // which limits nothing
		m.Groups = Groups{}
	}
	if m.Experts < 2 { // dense members of a family have one
		return m, fmt.Errorf("has no experts, so it is not a mixture-of-experts model: none of %s is above 1", strings.Join(expertsKeys, ", "))
	}
	return m, nil
}

// sectionsOf lists the objects that may describe the language model, innermost first.
func sectionsOf(object map[string]any) (sections []map[string]any) {
	for _, key := range sectionKeys {
		if inner, ok := object[key].(map[string]any); ok {
			sections = append(sections, sectionsOf(inner)...)
		}
	}
	return append(sections, object)
}

// findFigure passes over null, false and 0, which configs use for what does not apply.
func findFigure(sections []map[string]any, keys []string) (int, error) {
	for _, section := range sections {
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
