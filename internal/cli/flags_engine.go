package cli

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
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

// timeoutOption is the option that --timeout-ms sets.
const timeoutOption = "timeout_ms"

func setTimeoutOption(c *config.Case, value string) error {
	millis, err := whole(0, math.MaxInt32)(value)
	c.EngineOptions = map[string]string{timeoutOption: strconv.Itoa(millis)}
	return err
}

// foldTimeout makes --timeout-ms a part of --engine-option. If both set the option, the later source wins.
func foldTimeout(settings map[string]setting) error {
	timeout, given := settings["timeout-ms"]
	if !given {
		return nil
	}
	delete(settings, "timeout-ms")
	var c config.Case
	if err := setTimeoutOption(&c, timeout.value); err != nil {
		return fmt.Errorf("%v: %w", timeout, err)
	}
	others, given := settings["engine-option"]
	if given {
		options, err := parse(others, engineOptions)
		if err != nil {
			return err
		}
		if _, twice := options[timeoutOption]; twice && others.source == timeout.source {
			return fmt.Errorf("%v and %v set the same thing; give only one", timeout, others)
		}
		if timeout.source > others.source {
			delete(options, timeoutOption)
		}
		maps.Copy(c.EngineOptions, options)
	}
	settings["engine-option"] = setting{"engine-option", strings.Join(c.SpellOptions(), ","), max(timeout.source, others.source)}
	return nil
}

// shareOptions leaves each case the options that its own engine has, so that engines can run side by side.
// An option that no case can use stays where it was given, and is refused when those cases are placed.
func shareOptions(cases []config.Case) {
	optionsOf := map[string]map[string]any{}
	used := map[string]bool{}
	for _, c := range cases {
		if _, seen := optionsOf[c.Engine]; !seen {
			optionsOf[c.Engine] = declaredOptions(c)
		}
		for key := range c.EngineOptions {
			if _, isOwn := optionsOf[c.Engine][key]; isOwn {
				used[key] = true
			}
		}
	}
	for i, c := range cases {
		kept := maps.Clone(c.EngineOptions)
		maps.DeleteFunc(kept, func(key, _ string) bool {
			_, isOwn := optionsOf[c.Engine][key]
			return used[key] && !isOwn
		})
		if len(kept) < len(c.EngineOptions) {
			replaceOptions(&cases[i], kept)
		}
	}
}

func declaredOptions(c config.Case) map[string]any {
	engine, err := backends.EngineOf(c)
	if err != nil || engine.Python == nil { // Placing the case reports the error.
		return nil
	}
	return engine.Python.Options
}

// replaceOptions changes the case's flags too, since those must repeat it when it runs alone.
func replaceOptions(c *config.Case, options map[string]string) {
	at := slices.IndexFunc(c.Flags, func(word string) bool { return strings.HasPrefix(word, "--engine-option=") })
	var flag []string
	c.EngineOptions = nil
	if len(options) > 0 {
		c.EngineOptions = options
		flag = []string{config.JoinFlag("engine-option", strings.Join(c.SpellOptions(), ","))}
	}
	c.Flags = slices.Concat(c.Flags[:at], flag, c.Flags[at+1:])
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
