package backends

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A grade says how well working paths use the hardware. Lower is better.
type grade int

const (
	// direct paths waste nothing that the nodes offer, as far as can be told.
	direct grade = iota
	// throughHost paths copy, or may copy, through the host although the nodes offer GPUDirect.
	throughHost
	// offRDMA paths leave, or may leave, the nodes' RDMA ports idle.
	offRDMA
)

// A candidate is a transport that auto has looked at.
type candidate struct {
	name  string
	paths Paths
	grade grade
	// flaw completes a sentence about the transport. It is nil if none is known.
	flaw error
}

// chooseNetwork takes the transport of the best grade, and the first in the table of
// those that have it. Its notes say what was wrong with the others that it looked at.
func (c chooser) chooseNetwork() (Paths, []string, error) {
	var seen []candidate
	var best *candidate
	for _, t := range Transports {
		if t.Local || t.OwnGPU && !c.OnGPU || best != nil && c.bestGradeOf(t) >= best.grade {
			continue
		}
		next, err := c.examine(t)
		if err != nil {
			next.flaw = err
		} else if best == nil || next.grade < best.grade {
			best = &next
		}
		seen = append(seen, next)
	}
	if best == nil {
		return Paths{}, nil, noTransportError(seen)
	}
	var notes []string
	for _, other := range slices.DeleteFunc(seen, func(other candidate) bool { return other.name == best.name }) {
		notes = append(notes, fmt.Sprintf("auto passed over %s, which %v", other.name, other.flaw))
	}
	return best.paths, notes, nil
}

// bestGradeOf is the best grade that a transport can be shown to have. NCCL does not say whether it copies
// through the host, and MPI cannot be given a trial, so neither replaces a known path that has the same
// flaw.
func (c chooser) bestGradeOf(t Transport) grade {
	switch {
	case t.InTask && !c.Slingshot:
		return offRDMA
	case !t.MayStage && c.offersGPUDirect():
		return throughHost
	}
	return direct
}

func (c chooser) offersGPUDirect() bool { return c.OnGPU && c.NoGPUDirect == "" }

// examine grades a transport's paths, after a trial of them.
func (c chooser) examine(t Transport) (candidate, error) {
	paths, err := c.pathsOver(t)
	result := candidate{name: t.Name, paths: paths, grade: c.bestGradeOf(t)}
	if err != nil || paths.InTask() { // a failed trial inside the task would end the job
		return result, err
	}
	whyNotRDMA, err := c.try(paths)
	if err != nil {
		return result, fmt.Errorf("did not start: %w", err)
	}
	if t.Name == NIXL && c.NoRDMAForUCX != "" && !c.Libfabric {
		whyNotRDMA = c.NoRDMAForUCX
	}
	switch {
	case whyNotRDMA != "":
		result.grade = offRDMA
		result.flaw = errors.New("would not go by RDMA: " + whyNotRDMA)
	case paths.Stages(t.Name) && c.offersGPUDirect():
		result.grade = throughHost
		result.flaw = errors.New("would be staged through host memory: " + paths.WhyStaged)
	}
	return result, nil
}

// A noTransportError lists the transports that were tried, none of which could be used.
type noTransportError []candidate

func (n noTransportError) Unwrap() (reasons []error) {
	for _, c := range n {
		reasons = append(reasons, fmt.Errorf("%s %w", c.name, c.flaw))
	}
	return reasons
}

func (n noTransportError) Error() string {
	reasons := strings.ReplaceAll(errors.Join(n.Unwrap()...).Error(), "\n", ". ")
	return "--transport=auto found no usable transport: " + reasons
}
