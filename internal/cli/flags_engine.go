package cli

import (
	"errors"
	"fmt"
	"strings"

	"epbench/internal/config"
)

// engineFlags are for the engines that run in Python, and for the command lines of NIXL's Python tests.
var engineFlags = []flag{
	{"python", config.DefaultPython, "the interpreter for engines that run in Python; it must have torch", one,
		into(verbatim, func(c *config.Case) *string { return &c.Python })},
	{"engine-option", "", "KEY=VALUE to pass to the engine, such as timeout_ms=5000; may repeat", repeated,
		into(engineOptions, func(c *config.Case) *map[string]string { return &c.EngineOptions })},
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
