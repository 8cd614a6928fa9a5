package config

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// The kinds of Injection.
const (
	Corrupt = "corrupt"
	Kill    = "kill"
	Hang    = "hang"
	Delay   = "delay"
	Stall   = "stall"
)

// An Injection is a fault planted in one rank to prove an alarm.
type Injection struct {
	Kind string
	Rank int
	// Delay is the pause of a delay or a stall. A stall comes in the last of each Every timed steps.
	Delay time.Duration
	Every int
}

// String spells the injection as --inject does.
func (i Injection) String() string {
	switch i.Kind {
	case Delay:
		return fmt.Sprintf("%s:%d:%v", i.Kind, i.Rank, i.Delay)
	case Stall:
		return fmt.Sprintf("%s:%d:%v:%d", i.Kind, i.Rank, i.Delay, i.Every)
	}
	return fmt.Sprintf("%s:%d", i.Kind, i.Rank)
}

// Injections are the values of --inject.
type Injections []Injection

// String joins them with commas.
func (all Injections) String() string {
	var words []string
	for _, i := range all {
		words = append(words, i.String())
	}
	return strings.Join(words, ",")
}

// Has says whether any is of this kind.
func (all Injections) Has(kind string) bool {
	return slices.ContainsFunc(all, func(i Injection) bool { return i.Kind == kind })
}

// For returns a copy of those that are planted in a rank.
func (all Injections) For(rank int) Injections {
	return slices.DeleteFunc(slices.Clone(all), func(i Injection) bool { return i.Rank != rank })
}

// checkInjections refuses a fault that would never act.
func (c Case) checkInjections(ranks int) error {
	samples, flag := c.Samples()
	for _, i := range c.Inject {
		switch {
		case i.Rank >= ranks:
			return fmt.Errorf("--inject=%v names rank %d, but the last rank is %d", i, i.Rank, ranks-1)
		case slices.Contains(c.Mask, i.Rank):
			return fmt.Errorf("--inject=%v would prove nothing, since --mask leaves rank %d out", i, i.Rank)
		case i.Kind == Stall && c.Mode == ModeRing:
			return fmt.Errorf("--inject=%v would prove nothing, since --mode=ring has no steps", i)
		case i.Every > samples:
			return fmt.Errorf("--inject=%v would prove nothing, since %s=%d ends before the first stall", i, flag, samples)
		}
	}
	return nil
}
