package cli

import (
	_ "embed" // for the script
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/template"

	"github.com/urfave/cli/v2"

	"epbench/internal/config"
)

//go:embed completion.bash.tmpl
var bashCompletion string

var shells = []string{"bash", "zsh", "fish"}

func (p *program) completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "print the completion script for bash, zsh or fish", ArgsUsage: "SHELL", Action: p.completion,
	}
}

func (p *program) completion(c *cli.Context) error {
	shell, err := oneOf(shells...)(c.Args().First())
	if err != nil {
		return fmt.Errorf("shell %q: %w", c.Args().First(), err)
	}
	if err := writeCompletion(p.stdout, c.App, shell); err != nil {
		p.code = complain(exitFailed, err)
	}
	return nil
}

func writeCompletion(w io.Writer, app *cli.App, shell string) error {
	if shell == "fish" {
		return writeFishCompletion(w, app)
	}
	words := map[string][]string{" completion": slices.Clone(shells)}
	collectWords(words, "", app.VisibleFlags(), app.VisibleCommands())
	script := template.Must(template.New(shell).Funcs(template.FuncMap{"join": strings.Join}).Parse(bashCompletion))
	return script.Execute(w, map[string]any{"Zsh": shell == "zsh", "Words": words, "Values": flagValues()})
}

// writeFishCompletion adds flags' values and files to the library's script, which offers neither.
func writeFishCompletion(w io.Writer, app *cli.App) error {
	script, err := app.ToFishCompletion()
	if err != nil {
		return err
	}
	values := flagValues()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		script += fmt.Sprintf("complete -c epbench -l %s -x -a '%s'\n", name, strings.Join(values[name], " "))
	}
	for _, name := range []string{"baseline", "dump", "inventory", "model", "output", "plan", "sysfs"} {
		script += fmt.Sprintf("complete -c epbench -l %s -r -F\n", name)
	}
	_, err = io.WriteString(w, script)
	return err
}

// flagValues are the words of each flag that takes one of a few.
func flagValues() map[string][]string {
	values := map[string][]string{"format": {formatTable, formatJSON}}
	for _, f := range measureFlags {
		if words, few := errors.AsType[notOneOf](f.set(&config.Case{}, "")); few {
			values[f.name] = words
		}
	}
	return values
}

// collectWords notes what may follow a command, and each of its own.
func collectWords(words map[string][]string, path string, flags []cli.Flag, commands []*cli.Command) {
	for _, f := range flags {
		words[path] = append(words[path], "--"+f.Names()[0])
	}
	for _, command := range commands {
		words[path] = append(words[path], command.Name)
		collectWords(words, path+" "+command.Name, command.VisibleFlags(), command.VisibleCommands())
	}
}
