package cli

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"epbench/ring"
)

const formatEnv = "env"

func (p *program) ringPlanCommand() *cli.Command {
	return &cli.Command{
		Name: "plan", Usage: "draw the ring, with its peer maps and the forwarding that it needs", Action: p.ringPlan,
		Flags: append(inventoryFlags(), &cli.StringFlag{Name: "format", Usage: "table, json, or env for the B12X_ROCE_* lines", DefaultText: formatTable}),
	}
}

func (p *program) ringPlan(c *cli.Context) error {
	format, err := read(c, "format", formatTable, oneOf(formatTable, formatJSON, formatEnv))
	if err != nil {
		return err
	}
	plan, err := readRing(c)
	if err != nil {
		return err
	}
	needs, warnings := forwardingOf(plan), append([]string{}, plan.Warnings...)
	if len(plan.Cables[0]) == 1 {
		warnings = append(warnings, "with one domain, each peer has one path; epbench can use these maps, but b12x needs two")
	}
	lines := variableLines(plan)
	if format == formatTable {
		lines = slices.Concat(drawRing(plan), []string{""}, lines, needs.lines(plan.RingOrder()))
	}
	p.answer(format, struct {
		Order    []string            `json:"ring_order"`
		Flipped  []string            `json:"flipped"`
		Native   map[string][]string `json:"native"`
		PeerMaps string              `json:"peer_maps"`
		Hosts    []string            `json:"hosts"`
		Env      []map[string]string `json:"env"` // by rank
		forwarding
		Warnings []string `json:"warnings"`
	}{plan.RingOrder(), plan.Flipped(), plan.Native(), plan.PeerMaps(), plan.Hosts, plan.Variables(), needs, warnings}, lines, warnings)
	return nil
}

// drawRing goes clockwise down the page, with a line for each end of a cable.
func drawRing(plan *ring.Plan) []string {
	title, top, side := fmt.Sprintf("A ring of %d, clockwise from rank 0:", len(plan.Hosts)), "┌─▶ ", "│   "
	if len(plan.Cables) == 1 {
		title, top, side = "A pair on one cable:", "    ", "    "
	}
	width := 0
	for _, link := range slices.Concat(plan.Cables...) {
		width = max(width, len(describeEnd(link.From)), len(describeEnd(link.To)))
	}
	lines := []string{title, ""}
	for position, rank := range plan.Order {
		node := fmt.Sprintf("%s%s, rank %d", top, plan.Hosts[rank], rank)
		top = side
		if slices.Contains(plan.Flipped(), plan.Hosts[rank]) {
			node += ", flipped"
		}
		lines = append(lines, node)
		if position == len(plan.Cables) {
			return lines
		}
		cable := plan.Cables[position]
		from, to := fmt.Sprintf("%s│  out of port %d", side, cable[0].From.Number), fmt.Sprintf("%s│    into port %d", side, cable[0].To.Number)
		for _, link := range cable {
			from, to = fmt.Sprintf("%s   %-*s", from, width, describeEnd(link.From)), fmt.Sprintf("%s   %-*s", to, width, describeEnd(link.To))
		}
		lines = append(lines, strings.TrimRight(from, " "), strings.TrimRight(to, " "))
	}
	return append(lines, "└───┘")
}

func describeEnd(e ring.End) string {
	text := strings.TrimSpace(e.Netdev + " " + e.IPv4)
	if e.Down() {
		text += " DOWN"
	}
	return text
}

// variableLines can be given to a shell. What differs among hosts is in comments.
func variableLines(plan *ring.Plan) (lines []string) {
	byRank, all := plan.Variables(), map[string]string{}
	for _, variables := range byRank {
		maps.Copy(all, variables)
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if !slices.ContainsFunc(byRank, func(variables map[string]string) bool { return variables[name] != all[name] }) {
			lines = append(lines, name+"="+shellWord(all[name]))
			continue
		}
		for rank, variables := range byRank {
			if value, set := variables[name]; set {
				lines = append(lines, fmt.Sprintf("# on %s: %s=%s", plan.Hosts[rank], name, shellWord(value)))
			}
		}
	}
	return lines
}

var plainWord = regexp.MustCompile(`^[\w,.:/-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
