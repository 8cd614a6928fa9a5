package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"epbench/internal/workload"
)

func (p *program) modelsCommand() *cli.Command {
	return &cli.Command{Name: "models", Usage: "list the presets for --model", Flags: []cli.Flag{formatFlag()}, Action: p.models}
}

// models needs no job: under a launcher, only task 0 prints.
func (p *program) models(c *cli.Context) error {
	format, err := readFormat(c)
	if err != nil || p.launch.Task != 0 {
		return err
	}
	write := writeModelTable
	if format == formatJSON {
		write = writeModelLines
	}
	if err := write(p.stdout); err != nil {
		p.code = complain(exitFailed, err)
	}
	return nil
}

func writeModelTable(w io.Writer) error {
	var table strings.Builder
	row := func(cells ...any) {
		table.WriteString(strings.TrimRight(fmt.Sprintf("%-18v %6v %8v %5v  %v", cells...), " ") + "\n")
	}
	row("# model", "hidden", "experts", "topk", "note")
	for _, m := range workload.Presets {
		notes := []string{fmt.Sprintf("%d MoE layers", len(m.MoELayers))}
		if m.Aliases != nil {
			notes = append(notes, "also "+strings.Join(m.Aliases, ", "))
		}
		if m.Groups.Count > 0 {
			notes = append(notes, fmt.Sprintf("a token picks within %d of %d groups", m.Groups.Chosen, m.Groups.Count))
		}
		if m.Note != "" {
			notes = append(notes, m.Note)
		}
		row(m.Name, m.Hidden, m.Experts, m.TopK, strings.Join(notes, "; "))
	}
	_, err := io.WriteString(w, table.String())
	return err
}

// writeModelLines uses the names of a record's config.
func writeModelLines(w io.Writer) error {
	type line struct {
		Name         string   `json:"name"`
		Hidden       int      `json:"hidden"`
		Experts      int      `json:"experts"`
		TopK         int      `json:"topk"`
		Groups       int      `json:"groups,omitempty"`
		GroupsChosen int      `json:"groups_chosen,omitempty"`
		Note         string   `json:"note,omitempty"`
		MoELayers    int      `json:"moe_layers"`
		Aliases      []string `json:"aliases,omitempty"`
	}
	for _, m := range workload.Presets {
		l := line{m.Name, m.Hidden, m.Experts, m.TopK, m.Groups.Count, m.Groups.Chosen, m.Note, len(m.MoELayers), m.Aliases}
		if err := json.NewEncoder(w).Encode(l); err != nil {
			return err
		}
	}
	return nil
}
