package cli

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"epbench/internal/backends"
	"epbench/internal/config"
)

// envFlags change the environment of ranks. Each variable is then a setting of its own, called env.NAME.
func envFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "env", Usage: "NAME=VALUE to set for the ranks, as part of the case; may repeat", KeepSpace: true},
		&cli.StringSliceFlag{Name: "unset-env", Usage: "a variable to remove for the ranks; may repeat"},
	}
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// variableFlag is the flag of one variable, whose name starts with config.EnvPrefix.
func variableFlag(name string) flag {
	return flag{name: name, takes: one, set: func(c *config.Case, value string) error {
		variable := strings.TrimPrefix(name, config.EnvPrefix)
		if err := checkVariable(variable, value); err != nil {
			return err
		}
		env := config.Env{}
		maps.Copy(env, c.Env) // Other cases share the old map.
		env[variable] = value
		c.Env = env
		return nil
	}}
}

func checkVariable(name, value string) error {
	if !variableName.MatchString(name) {
		return errors.New("a variable's name must be letters, digits and _, and not start with a digit")
	}
	if value != config.Unset && strings.Contains(value, "\x00") {
		return errors.New("a variable cannot hold null beside other values, or a zero byte")
	}
	if name == "CUDA_VISIBLE_DEVICES" || name == "CUDA_DEVICE_ORDER" {
		return errors.New("GPUs are assigned to ranks before any case starts; set this variable for the whole job")
	}
	for _, f := range measuringFlags() {
		if name == variableOf(f.Names()[0]) {
			return fmt.Errorf("ranks do not read that variable; use --%s", f.Names()[0])
		}
	}
	return checkText(value)
}

// checkText is for what records keep as it was given.
func checkText(text string) error {
	const longest = 32 << 10
	if len(text) > longest || !utf8.ValidString(text) {
		return fmt.Errorf("must be UTF-8 text of at most %d KiB", longest>>10)
	}
	return nil
}

// addVariables adds a setting for each variable that --env or --unset-env names.
func addVariables(c *cli.Context, settings map[string]setting) error {
	for _, s := range slices.Concat(lookUpEach(c, "env"), lookUpEach(c, "unset-env")) {
		name, value, hasValue := strings.Cut(s.value, "=")
		if s.name == "unset-env" {
			name, value = s.value, config.Unset
		} else if !hasValue {
			return fmt.Errorf("%v: must be NAME=VALUE", s)
		}
		if err := checkVariable(name, value); err != nil {
			return fmt.Errorf("%v: %w", s, err)
		}
		key := config.EnvPrefix + name
		if earlier, twice := settings[key]; twice && earlier.value != value {
			return fmt.Errorf("%v: %s has two values; to measure both, list them as %s in a sweep's matrix", s, name, key)
		}
		settings[key] = setting{key, value, s.source}
	}
	return nil
}

// flagsFor gives the flags of a case, with one for each variable among the settings.
func flagsFor(settings map[string]setting) []flag {
	flags := slices.Clip(measureFlags)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if strings.HasPrefix(name, config.EnvPrefix) {
			flags = append(flags, variableFlag(name))
		}
	}
	return flags
}

// setEnvForMPI makes the cases' changes to the environment now, if tasks will be the ranks of all of them.
// That is the only moment before MPI loads. The loader's own variables were read even earlier.
func setEnvForMPI(cases []config.Case) {
	env := cases[0].Env
	if slices.ContainsFunc(cases, func(c config.Case) bool { return c.Transport != backends.MPI || !maps.Equal(c.Env, env) }) {
		return
	}
	env = maps.Clone(env)
	maps.DeleteFunc(env, func(name, _ string) bool {
		return strings.HasPrefix(name, "LD_") || name == "GLIBC_TUNABLES" || strings.HasPrefix(name, "MALLOC_") || strings.HasPrefix(name, "GO")
	})
	env.Apply()
}

// readLabels returns nil if there are none. Of two values for a key, the later stands.
func readLabels(c *cli.Context) (labels map[string]string, err error) {
	for _, s := range lookUpEach(c, "label") {
		key, value, hasValue := strings.Cut(s.value, "=")
		key = strings.TrimSpace(key)
		if !hasValue || key == "" {
			return nil, fmt.Errorf("%v: must be KEY=VALUE", s)
		}
		if err := checkText(s.value); err != nil {
			return nil, fmt.Errorf("%v: %w", s, err)
		}
		if labels == nil {
			labels = map[string]string{}
		}
		labels[key] = value
	}
	return labels, nil
}
