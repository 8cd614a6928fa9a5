package cli

import (
	_ "embed" // for the script
	"fmt"
	"io"
	"strings"
	"text/template"

	"github.com/urfave/cli/v2"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/device"
)

//go:embed completion.bash.tmpl
var bashCompletion string

func (p *program) completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "print the completion script for bash, zsh or fish", ArgsUsage: "SHELL", Action: p.completion,
	}
}

func (p *program) completion(c *cli.Context) error {
	shell, err := oneOf("bash", "zsh", "fish")(c.Args().First())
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
		script, err := app.ToFishCompletion()
		if err == nil {
			_, err = io.WriteString(w, script)
		}
		return err
	}
	words := map[string][]string{}
	collectWords(words, "", app.VisibleFlags(), app.VisibleCommands())
	values := map[string][]string{"--mode": config.Modes, "--transport": backends.TransportNames(), "--dtype": device.DTypeNames}
	script := template.Must(template.New(shell).Funcs(template.FuncMap{"join": strings.Join}).Parse(bashCompletion))
	return script.Execute(w, map[string]any{"Zsh": shell == "zsh", "Words": words, "Values": values})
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
