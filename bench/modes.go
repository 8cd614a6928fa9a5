package bench

import (
	"fmt"
	"slices"
	"time"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/engine"
	"epbench/internal/job"
	"epbench/internal/placement"
	"epbench/internal/workload"
	"epbench/report"
)

// A series holds a list of times for each name. For each sample, task 0 keeps the slowest rank's time.
type series = map[string][]time.Duration

// A mode is one entry in the table of things to measure. Only measure runs on the
// ranks. The functions other than measure and fill may be nil.
type mode struct {
	name string
	// A hidden mode is only for selftest, and --mode does not accept it.
	hidden bool
	needs  backends.Needs
	// takesMask says that the mode supports --mask, and ownFlag names the flag that only this mode uses.
	takesMask bool
	ownFlag   string

	// hasNoSteps says that the mode has no timed steps, so lost CPU time is counted over all of its work.
	hasNoSteps bool

	// place replaces Cluster.Place. The functions check and footprint go into its placement.Request.
	place     func(*placement.Cluster, placement.Request) (*placement.Placement, error)
	check     func(*placement.Placement) (warnings []string, err error)
	footprint func(*placement.Placement, int, workload.Flow, engine.Footprint) engine.Footprint
	// describe adds the mode's own settings to the record.
	describe func(*placement.Placement, *report.Config)
	// launch replaces Task.Run.
	launch func(*placement.Placement, job.Run) (results, error)
	// measure is a rank's work.
	measure func(*worker) (series, error)
	// fill adds the mode's figures to the record, on task 0.
	fill func(*placement.Placement, *report.Record, results) error
}

var modes = []mode{
	stepMode(config.ModeDispatch, halves{dispatch: true}),
	stepMode(config.ModeCombine, halves{combine: true}),
	stepMode(config.ModeE2E, bothHalves),
	controlMode,
	pairsMode,
	ringMode,
	elasticMode,
	drillMode,
}

// Modes lists the values of --mode.
func Modes() (names []string) {
	for _, m := range modes {
		if !m.hidden {
			names = append(names, m.name)
		}
	}
	return names
}

func modeNamed(name string) (mode, error) {
	i := slices.IndexFunc(modes, func(m mode) bool { return m.name == name })
	if i < 0 {
		return mode{}, fmt.Errorf("there is no mode named %q", name)
	}
	return modes[i], nil
}

// request is what the mode asks of the placement of a case.
func (m mode) request(c config.Case) placement.Request {
	r := placement.Request{Case: c, Needs: m.needs, Footprint: m.footprint, Trial: runTrial}
	r.Needs.Graph = c.Graph
	r.Needs.Prequantised = c.DType.Format().Prequantised
	r.Needs.Masks = c.Mask != nil || c.Test == config.DrillMasks
	r.Check = func(p *placement.Placement) ([]string, error) {
		if c.Mask != nil && !m.takesMask {
			return nil, fmt.Errorf("--mask does not apply to --mode=%s", m.name)
		}
		if m.check == nil {
			return nil, nil
		}
		return m.check(p)
	}
	return r
}

// warnOfFlags warns of each flag that was given and cannot have its intended effect.
func (m mode) warnOfFlags(p *placement.Placement) (warnings []string) {
	asked := p.Asked
	if text := report.TooFewSamples(asked.Samples()); text != "" {
		warnings = append(warnings, text)
	}
	given := map[string]bool{
		"hops": asked.Hops != 0, "test": asked.Test != config.TestCycle, "plan": asked.Plan != nil,
		"window": asked.Window > 1,
	}
	for _, other := range modes {
		if given[other.ownFlag] && other.name != m.name {
			warnings = append(warnings, fmt.Sprintf("--%s has no effect without --mode=%s", other.ownFlag, other.name))
		}
	}
	if asked.Transport != config.Auto && p.Engine.UsesFabric && len(p.Ranks) > 1 && !p.Resolved.Paths.Uses(asked.Transport) {
		warnings = append(warnings, fmt.Sprintf("--transport=%s carries no traffic, since --nvlink-backend=%s takes it all",
			asked.Transport, p.Resolved.NVLinkBackend))
	}
	if asked.Inject.Has(config.Corrupt) && asked.Verify == config.VerifyOff {
		warnings = append(warnings, "--inject=corrupt proves nothing with --verify=off")
	}
	return warnings
}
