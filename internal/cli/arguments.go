package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// prepare gives commands, and theirs in turn, our handling of flags and
// arguments. A command takes the arguments that its ArgsUsage names: "OLD NEW"
// is two, "PATH..." is one or more, and nothing is none.
func prepare(commands []*cli.Command) {
	for _, command := range commands {
		command.OnUsageError, command.HideHelpCommand = usageError, true
		if command.Subcommands == nil {
			command.Before = nothingIgnored
		}
		prepare(command.Subcommands)
	}
}

func checkArguments(c *cli.Context) error {
	usage := c.Command.ArgsUsage
	if c.Command.Name == "compare" && lookUp(c, "by", "").source != fromDefault {
		usage = "PATH..."
	}
	names := strings.Fields(usage)
	switch {
	case c.NArg() < len(names):
		return fmt.Errorf("%s is missing; usage: %s %s [flags]", strings.TrimSuffix(names[c.NArg()], "..."), c.Command.HelpName, usage)
	case c.NArg() > len(names) && !strings.HasSuffix(usage, "..."):
		return fmt.Errorf("unexpected argument %q; see %s --help", c.Args().Get(len(names)), c.Command.HelpName)
	}
	return nil
}

// flagsFirst moves a command's flags ahead of its arguments, where the library
// looks for them. The first word is the program's or the command's own name.
func flagsFirst(words []string, flags []cli.Flag, commands []*cli.Command) []string {
	ordered, arguments := slices.Clone(words[:1]), []string{}
	for i := 1; i < len(words); i++ {
		word := words[i]
		command := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.HasName(word) })
		switch {
		case word == "--":
			arguments, i = append(arguments, words[i+1:]...), len(words)
		case takesValue(flags, word):
			i++
			if i == len(words) {
				return append(ordered, word) // for the library to say what it lacks
			}
			ordered = append(ordered, word, words[i])
		case len(word) > 1 && word[0] == '-':
			ordered = append(ordered, word)
		case command >= 0 && len(arguments) == 0:
			return append(ordered, flagsFirst(words[i:], commands[command].Flags, commands[command].Subcommands)...)
		default:
			arguments = append(arguments, word)
		}
	}
	// The library would take an argument after --help for a command to explain.
	if len(arguments) == 0 || commands == nil && (slices.Contains(ordered, "--help") || slices.Contains(ordered, "-h")) {
		return ordered
	}
	return slices.Concat(ordered, []string{"--"}, arguments)
}

func takesValue(flags []cli.Flag, word string) bool {
	name, isFlag := strings.CutPrefix(word, "-")
	return isFlag && slices.ContainsFunc(flags, func(f cli.Flag) bool {
		_, isSwitch := f.(*cli.BoolFlag)
		return !isSwitch && slices.Contains(f.Names(), strings.TrimPrefix(name, "-"))
	})
}
