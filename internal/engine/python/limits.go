package python

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/engine"
)

// Limits are what a library takes under one protocol. What is left out is not limited.
type Limits struct {
	// Adapter names a class in the file, or a function that takes a Case and returns an Adapter.
	Adapter string
	// Features adds to the header's.
	Features []Feature
	// DTypes are by default those that are quantised from BF16 tokens, and BF16 itself.
	DTypes []string
	// Hidden and Ranks list the values that are allowed.
	Hidden, Ranks  []int
	HiddenMultiple int `yaml:"hidden_multiple"`
	MaxHidden      int `yaml:"max_hidden"`
	MaxTopK        int `yaml:"max_topk"`
	MaxTokens      int `yaml:"max_tokens"`
	MaxExperts     int `yaml:"max_experts"`
	// More ranks than RanksMultiple must be a multiple of it.
	RanksMultiple int `yaml:"ranks_multiple"`
	// EvenExperts says that all ranks must hold the same number of experts.
	EvenExperts bool `yaml:"even_experts"`
	// Padded says that each expert has room for every rank's tokens, however few it is sent.
	Padded bool
}

func (l Limits) validate() error {
	if least := min(l.RanksMultiple, l.HiddenMultiple, l.MaxHidden, l.MaxTopK, l.MaxTokens, l.MaxExperts); least < 0 {
		return headerError{strconv.Itoa(least), "the header has a negative limit"}
	}
	for _, name := range l.DTypes {
		if err := among("dtype", name, device.DTypeNames...); err != nil {
			return err
		}
	}
	return nil
}

// TakesDType says whether the dtype is allowed.
func (l Limits) TakesDType(dtype device.DType) bool {
	if l.DTypes == nil {
		return !dtype.Format().Prequantised
	}
	return slices.Contains(l.DTypes, dtype.String())
}

// Check refuses a case that the library does not take. Its error completes a sentence about the engine.
func (l *Library) Check(shape engine.Shape) error {
	asked := shape.Asked
	protocol := engine.Protocol(asked.Protocol)
	limits, found := l.Protocols[protocol]
	switch {
	case !found:
		return fmt.Errorf("does not support --protocol=%s", protocol)
	case l.Transports[shape.Device] == "" && shape.Device == config.DeviceCPU:
		return errors.New("needs a GPU, and this case runs on the CPU")
	case l.Transports[shape.Device] == "":
		return errors.New("runs only with --device=cpu")
	case asked.Graph && shape.Device == config.DeviceCPU:
		return errors.New("needs a GPU for --graph")
	case !limits.TakesDType(asked.DType):
		return fmt.Errorf("does not support --dtype=%v", asked.DType)
	}
	for _, feature := range featuresWanted(asked) {
		if !l.hasUnder(protocol, feature) {
			return fmt.Errorf("does not offer the feature %q with --protocol=%s", feature, protocol)
		}
	}
	_, errOptions := l.options(asked.EngineOptions)
	return cmp.Or(errOptions, limits.check(shape))
}

func featuresWanted(asked config.Case) (wanted []Feature) {
	if asked.Mode == config.ModeControl {
		wanted = append(wanted, Control)
	}
	if usesMasks(asked) {
		wanted = append(wanted, Masks)
	}
	if asked.Mode == config.ModeElastic {
		wanted = append(wanted, Elastic)
	}
	if asked.Graph {
		wanted = append(wanted, Graph)
	}
	return wanted
}

func usesMasks(asked config.Case) bool { return asked.Mask != nil || asked.Test == config.DrillMasks }

func (l Limits) check(shape engine.Shape) error {
	work := shape.Work
	ranks := work.Ranks()
	refuse := func(what string, value, nearest int) error {
		return fmt.Errorf("does not take "+what+"; the nearest that it takes is %d", value, nearest)
	}
	switch tokens := slices.Max(work.Tokens); {
	case l.Ranks != nil && !slices.Contains(l.Ranks, ranks):
		return refuse("%d ranks", ranks, nearestOf(l.Ranks, ranks))
	case l.RanksMultiple > 0 && ranks > l.RanksMultiple && ranks%l.RanksMultiple != 0:
		return refuse("%d ranks", ranks, nearestMultiple(l.RanksMultiple, ranks))
	case l.Hidden != nil && !slices.Contains(l.Hidden, work.Hidden):
		return refuse("--hidden=%d", work.Hidden, nearestOf(l.Hidden, work.Hidden))
	case l.MaxHidden > 0 && work.Hidden > l.MaxHidden:
		return refuse("--hidden=%d", work.Hidden, l.MaxHidden)
	case l.HiddenMultiple > 0 && work.Hidden%l.HiddenMultiple != 0:
		return refuse("--hidden=%d", work.Hidden, nearestMultiple(l.HiddenMultiple, work.Hidden))
	case l.MaxTopK > 0 && work.TopK > l.MaxTopK:
		return refuse("--topk=%d", work.TopK, l.MaxTopK)
	case l.MaxTokens > 0 && tokens > l.MaxTokens:
		return refuse("--tokens=%d", tokens, l.MaxTokens)
	case l.MaxExperts > 0 && work.Experts > l.MaxExperts:
		return refuse("%d experts", work.Experts, l.MaxExperts)
	case l.EvenExperts && work.Experts%ranks != 0:
		return refuse("%d experts, which its ranks cannot share evenly", work.Experts, nearestMultiple(ranks, work.Experts))
	}
	return nil
}

func nearestOf(allowed []int, value int) int {
	distance := func(n int) int { return max(n-value, value-n) }
	return slices.MinFunc(allowed, func(a, b int) int { return cmp.Or(distance(a)-distance(b), b-a) })
}

func nearestMultiple(unit, value int) int { return max(1, (value+unit/2)/unit) * unit }

// options lays the values of --engine-option over the defaults.
func (l *Library) options(given map[string]string) (map[string]any, error) {
	options := map[string]any{}
	maps.Copy(options, l.Options)
	for _, key := range slices.Sorted(maps.Keys(given)) {
		fallback, known := l.Options[key]
		if !known {
			names := strings.Join(slices.Sorted(maps.Keys(l.Options)), ", ")
			return nil, fmt.Errorf("has no option %q; it has %s", key, cmp.Or(names, "none"))
		}
		value, kind, ok := parseLike(fallback, given[key])
		if !ok {
			return nil, fmt.Errorf("takes %s for the option %s, and not %q", kind, key, given[key])
		}
		// A user's adapter may give a meaning to negative values.
		if number, isWhole := value.(int); isWhole && number < 0 && !strings.HasPrefix(l.Name, FilePrefix) {
			return nil, fmt.Errorf("takes no negative value for the option %s", key)
		}
		options[key] = value
	}
	return options, nil
}

func parseLike(fallback any, text string) (value any, kind string, ok bool) {
	switch fallback.(type) {
	case bool:
		truth, err := strconv.ParseBool(text)
		return truth, "true or false", err == nil
	case int:
		whole, err := strconv.Atoi(text)
		return whole, "a whole number", err == nil
	case float64:
		number, err := strconv.ParseFloat(text, 64)
		return number, "a number", err == nil && !math.IsNaN(number) && !math.IsInf(number, 0)
	}
	return text, "text", true
}

// Footprint is a low estimate: the rows that any library must hold, and the driver's copies.
func (h Header) Footprint(shape engine.Shape, flow engine.Flow) engine.Footprint {
	const interpreter = 150 << 20
	work := shape.Work
	packed, wide := shape.Asked.DType.Format().LogicalBytes(work.Hidden)
	tokens := float64(work.Tokens[flow.Rank])
	rows := flow.In
	if shape.Asked.Protocol == string(engine.HT) {
		rows /= float64(work.TopK)
	}
	if h.Protocols[engine.Protocol(shape.Asked.Protocol)].Padded {
		rows = float64(work.Experts) * float64(slices.Max(work.Tokens))
	}
	return engine.Footprint{
		OnDevice: 4*tokens*float64(wide) + rows*float64(packed+wide),
		OnHost:   interpreter + 2*tokens*float64(wide) + flow.In*float64(packed),
	}
}

// Fit gives a case a protocol and a hidden size that the library takes, for callers to whom neither matters.
func (h Header) Fit(c config.Case) config.Case {
	if _, found := h.Protocols[engine.Protocol(c.Protocol)]; !found {
		c.Protocol = string(slices.Min(slices.Collect(maps.Keys(h.Protocols))))
	}
	switch limits := h.Protocols[engine.Protocol(c.Protocol)]; {
	case limits.Hidden != nil:
		c.Hidden = nearestOf(limits.Hidden, c.Hidden)
	case limits.MaxHidden > 0 && c.Hidden > limits.MaxHidden:
		c.Hidden = limits.MaxHidden
	case limits.HiddenMultiple > 0:
		c.Hidden = nearestMultiple(limits.HiddenMultiple, c.Hidden)
	}
	return c
}
