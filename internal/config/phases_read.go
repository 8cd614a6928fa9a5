package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"epbench/internal/infile"
)

const planExample = "[[0,1],[0,1,2,3],[0,1,-2,3],[0,3]]"

// ReadPhases reads a plan in NIXL EP's format from a file, or from the value
// itself if that starts with a bracket.
func ReadPhases(value string) (Phases, error) {
	if strings.HasPrefix(strings.TrimSpace(value), "[") {
		return parsePhases([]byte(value))
	}
	file, err := os.Open(value)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := infile.ReadStream(file, MaxPlanSize)
	if err != nil {
		return nil, err
	}
	return parsePhases(text)
}

func parsePhases(text []byte) (plan Phases, err error) {
	var lists []json.RawMessage
	err = json.Unmarshal(text, &lists)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d: %w; a plan is JSON, such as %s", infile.LineOf(syntax, text), err, planExample)
	}
	if len(lists) == 0 {
		return nil, errors.New("must hold a list of phases, each a list of ranks, such as " + planExample)
	}
	if len(lists) > MaxPhases {
		return nil, fmt.Errorf("its %d phases are more than the limit of %d", len(lists), MaxPhases)
	}
	for i, list := range lists {
		phase, err := parsePhase(list)
		if err == nil {
			err = plan.checkKills(phase)
		}
		if err != nil {
			return nil, inPhase(i, err)
		}
		plan = append(plan, phase)
	}
	return plan, nil
}

// parsePhase reads the numbers as they are spelled, since -0 is not 0.
func parsePhase(list json.RawMessage) (phase Phase, err error) {
	var entries []json.RawMessage
	if json.Unmarshal(list, &entries) != nil {
		return phase, errors.New("it must be a list of ranks, as in " + planExample)
	}
	if len(entries) == 0 {
		return phase, errors.New("it is empty")
	}
	seen := map[int]bool{}
	for _, entry := range entries {
		digits, killed := strings.CutPrefix(string(entry), "-")
		rank, err := strconv.Atoi(digits)
		switch {
		case err != nil || rank >= MaxRanks:
			return phase, fmt.Errorf("%.20q is not a rank: write a whole number below %d without quotes, after a minus to kill it", entry, MaxRanks)
		case seen[rank]:
			return phase, fmt.Errorf("rank %d is repeated", rank)
		case killed:
			phase.Killed = append(phase.Killed, rank)
		default:
			phase.Active = append(phase.Active, rank)
		}
		seen[rank] = true
	}
	slices.Sort(phase.Active)
	slices.Sort(phase.Killed)
	return phase, nil
}

// checkKills looks at the phase that would follow the plan so far.
func (p Phases) checkKills(next Phase) error {
	if absent := without(next.Killed, p.active(len(p)-1)); len(absent) > 0 {
		rank := absent[0]
		if slices.ContainsFunc(p, func(earlier Phase) bool { return holds(earlier.Active, rank) }) {
			return fmt.Errorf("it kills rank %d, which has gone and not joined again", rank)
		}
		return fmt.Errorf("it kills rank %d, which never joined; list it in the phase before", rank)
	}
	if next.Active == nil {
		return errors.New("it kills every rank, and leaves none to measure")
	}
	return nil
}
