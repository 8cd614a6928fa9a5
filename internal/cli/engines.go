package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/engine/python"
)

func (p *program) enginesCommand() *cli.Command {
	return &cli.Command{
		Name: "engines", Usage: "list the values of --engine, whether each can run here, and how far it has been tested",
		Flags: []cli.Flag{
			formatFlag(), pythonFlag(),
			&cli.StringFlag{Name: "timeout", Usage: "longest wait for the libraries to load", DefaultText: timeoutFallback},
			&cli.BoolFlag{Name: "template", Usage: "print an adapter to start from, for --engine=file:PATH", DisableDefaultText: true},
		},
		Action: p.engines,
	}
}

// pythonFlag is for the commands that only look for the engines' libraries.
func pythonFlag() cli.Flag {
	return &cli.StringFlag{Name: "python", Usage: "the interpreter in which to look for engines", DefaultText: config.DefaultPython}
}

// engines needs no job: under a launcher, only task 0 prints, about its own node.
func (p *program) engines(c *cli.Context) error {
	format, errFormat := readFormat(c)
	timeout, errTimeout := read(c, "timeout", timeoutFallback, duration(config.MinTimeout))
	template, errTemplate := read(c, "template", "false", onOrOff)
	err := cmp.Or(errFormat, errTimeout, errTemplate)
	if err != nil || p.launch.Task != 0 {
		return err
	}
	interpreter := lookUp(c, "python", config.DefaultPython).value
	switch {
	case template:
		_, err = io.WriteString(p.stdout, python.Template())
	case format == formatJSON:
		err = writeEngineLines(p.stdout, backends.SurveyEngines(interpreter, timeout))
	default:
		err = writeEngineTable(p.stdout, backends.SurveyEngines(interpreter, timeout))
	}
	if err != nil {
		p.code = complain(exitFailed, err)
	}
	return nil
}

func writeEngineTable(w io.Writer, statuses []backends.EngineStatus) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "# engine\truns here\tversion\thow far it has been tested")
	for _, s := range statuses {
		runs := "no"
		if s.Available {
			runs = "yes"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", s.Name, runs, cmp.Or(s.Version, "-"), s.Tested)
	}
	fmt.Fprintln(table, "#")
	for _, s := range statuses {
		if !s.Available {
			fmt.Fprintf(table, "# %s: %s\n", s.Name, s.Why)
		}
	}
	fmt.Fprintln(table, "# --engine=file:PATH runs an adapter of your own; `epbench engines --template` prints one.")
	return table.Flush()
}

func writeEngineLines(w io.Writer, statuses []backends.EngineStatus) error {
	for _, s := range statuses {
		if err := json.NewEncoder(w).Encode(s); err != nil {
			return err
		}
	}
	return nil
}

func engineValues() []string { return append(backends.EngineNames(), python.FilePrefix+"PATH") }

// adapters holds the files of --engine=file:PATH by path, so that all cases get one reading of each.
var adapters = map[string]config.Source{}

// setEngine accepts what the table of engines knows, or reads a user's adapter into the case.
func setEngine(c *config.Case, value string) (err error) {
	path, isFile := strings.CutPrefix(value, python.FilePrefix)
	if !isFile {
		c.Engine, err = oneOf(engineValues()...)(value)
		return err
	}
	if _, known := adapters[path]; !known {
		library, err := python.ReadFile(path)
		if err != nil {
			return err
		}
		adapters[path] = config.Source(library.Source)
	}
	c.Engine = value
	c.Adapter = adapters[path]
	return checkText(value)
}
