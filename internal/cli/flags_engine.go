package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"epbench/internal/backends"
	"epbench/internal/config"
)

// engineFlags are for the engines that run in Python, and for the command lines of NIXL's Python tests.
var engineFlags = []flag{
	{"python", config.DefaultPython, "the interpreter for engines that run in Python; it must have torch", one,
		into(verbatim, func(c *config.Case) *string { return &c.Python })},
	{"engine-option", "", "KEY=VALUE to pass to the engine, such as timeout_ms=5000; may repeat", repeated,
		into(engineOptions, func(c *config.Case) *map[string]string { return &c.EngineOptions })},
	{"timeout-ms", "", "the same as --engine-option timeout_ms=", one, setTimeoutOption},
	{"validate-phase-failures", "", "the default, and always on", none, changesNothing},
	{"use-tcp-store", "", "the default; overrides --use-etcd", none, changesNothing},
	{"skip-nic-discovery", "", "the default; overrides --discover-nics", none, changesNothing},
	{"disable-ll-nvlink", "", "the same as --nvlink-backend=none", none, disableNVLink},
}

// changesNothing is for a switch that only spells out a default. It still overrides its opposite.
func changesNothing(_ *config.Case, value string) error {
	_, err := onOrOff(value)
	return err
}

func disableNVLink(c *config.Case, value string) error {
	disabled, err := onOrOff(value)
	if disabled {
		c.NVLinkBackend = config.NVLinkNone
	}
	return err
}

func setTimeoutOption(c *config.Case, value string) (err error) {
	c.EngineOptions, err = engineOptions(strings.Join(append(c.SpellOptions(), "timeout_ms="+value), ","))
	return err
}

// shareOptions leaves each case the options that its own engine has, so that engines can run side by side.
// An option that no case's engine has stays in all of them, and is refused when they are placed.
func shareOptions(cases []config.Case) {
	optionsOf := map[string]map[string]any{}
	known := map[string]any{}
	for _, c := range cases {
		if _, seen := optionsOf[c.Engine]; seen {
			continue
		}
		optionsOf[c.Engine] = nil
		if engine, err := backends.EngineOf(c); err == nil && engine.Python != nil {
			optionsOf[c.Engine] = engine.Python.Options
			maps.Copy(known, engine.Python.Options)
		}
	}
	for i, c := range cases {
		kept := maps.Clone(c.EngineOptions)
		maps.DeleteFunc(kept, func(key, _ string) bool {
			_, isKnown := known[key]
			_, isOwn := optionsOf[c.Engine][key]
			return isKnown && !isOwn
		})
		if len(kept) < len(c.EngineOptions) {
			replaceOptions(&cases[i], kept)
		}
	}
}

// replaceOptions changes the case's flags too, since those must repeat it when it runs alone.
func replaceOptions(c *config.Case, options map[string]string) {
	c.EngineOptions = nil
	c.Flags = slices.DeleteFunc(slices.Clone(c.Flags), func(word string) bool {
		name, _ := config.SplitFlag(word)
		return name == "engine-option" || name == "timeout-ms"
	})
	if len(options) > 0 {
		c.EngineOptions = options
		c.Flags = append(c.Flags, config.JoinFlag("engine-option", strings.Join(c.SpellOptions(), ",")))
	}
}

// engineOptions reads KEY=VALUE,KEY=VALUE. The engine judges the keys when the case is placed.
func engineOptions(text string) (map[string]string, error) {
	options := map[string]string{}
	for item := range strings.SplitSeq(text, ",") {
		key, value, found := strings.Cut(item, "=")
		key = strings.TrimSpace(key)
		value = strings.TrimSpace(value)
		if !found || key == "" {
			return nil, errors.New("must be KEY=VALUE")
		}
		if earlier, twice := options[key]; twice && earlier != value {
			return nil, fmt.Errorf("%s has two values; to measure both, list them in a sweep's matrix", key)
		}
		options[key] = value
	}
	return options, checkText(text)
}
