package cli

import (
	"errors"
	"fmt"
	"strings"

	"epbench/internal/config"
)

// engineFlags are for the engines that run in Python.
var engineFlags = []flag{
	{"python", config.DefaultPython, "the interpreter for engines that run in Python; it must have torch", one,
		into(verbatim, func(c *config.Case) *string { return &c.Python })},
	{"engine-option", "", "KEY=VALUE to pass to the engine, such as timeout_ms=5000; may repeat", repeated,
		into(engineOptions, func(c *config.Case) *map[string]string { return &c.EngineOptions })},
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
