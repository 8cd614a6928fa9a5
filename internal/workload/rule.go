package workload

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// The kinds of Rule.
const (
	Uniform = "uniform"
	Grouped = "grouped"
	Zipf    = "zipf"
	Hot     = "hot"
	Local   = "local"
	Remote  = "remote"
	Traced  = "trace"
)

// Rules spells the values of --routing.
const Rules = "uniform, grouped, zipf:S, hot:RANK, local, remote or trace:FILE"

const (
	// hotFactor is how many times as popular a hot rank's experts are.
	hotFactor   = 4
	maxExponent = 10
)

// A Rule says how tokens pick experts. The zero Rule is Uniform.
type Rule struct {
	Kind     string
	Groups   Groups  // Grouped; zero leaves them to the model
	Exponent float64 // Zipf
	Rank     int     // Hot
	File     string  // Traced
}

// Groups are contiguous runs of experts. A token picks within Chosen of them.
type Groups struct{ Count, Chosen int }

// ParseRule reads a value of --routing. Its error says what the value must be.
func ParseRule(text string) (r Rule, err error) {
	kind, argument, hasArgument := strings.Cut(strings.TrimSpace(text), ":")
	r.Kind, argument = strings.ToLower(kind), strings.TrimSpace(argument)
	switch {
	case r.Kind == Zipf:
		if r.Exponent, err = strconv.ParseFloat(argument, 64); err != nil || !(r.Exponent >= 0 && r.Exponent <= maxExponent) {
			return r, fmt.Errorf("must be zipf:S, where S is a number from 0 to %d", maxExponent)
		}
	case r.Kind == Hot:
		if r.Rank, err = strconv.Atoi(argument); err != nil || r.Rank < 0 {
			return r, errors.New("must be hot:RANK, where RANK is a whole number from 0")
		}
	case r.Kind == Traced:
		r.File = argument
		if r.File == "" {
			return r, errors.New("must be trace:FILE")
		}
	case r.Kind == Grouped && hasArgument:
		count, chosen, _ := strings.Cut(argument, ":")
		r.Groups.Count, err = strconv.Atoi(count)
		r.Groups.Chosen, _ = strconv.Atoi(chosen) // an error leaves it out of range
		if err != nil || r.Groups.Chosen < 1 || r.Groups.Chosen > r.Groups.Count {
			return r, errors.New("must be grouped, or grouped:GROUPS:CHOSEN with CHOSEN from 1 to GROUPS")
		}
	case hasArgument || r.Kind != Uniform && r.Kind != Grouped && r.Kind != Local && r.Kind != Remote:
		return r, errors.New("must be " + Rules)
	}
	return r, nil
}

// String spells the rule as --routing does.
func (r Rule) String() string {
	switch {
	case r.Kind == "":
		return Uniform
	case r.Kind == Zipf:
		return fmt.Sprintf("%s:%g", r.Kind, r.Exponent)
	case r.Kind == Hot:
		return fmt.Sprintf("%s:%d", r.Kind, r.Rank)
	case r.Kind == Traced:
		return r.Kind + ":" + r.File
	case r.Kind == Grouped && r.Groups.Count > 0:
		return fmt.Sprintf("%s:%d:%d", r.Kind, r.Groups.Count, r.Groups.Chosen)
	}
	return r.Kind
}

// Fits says why the rule cannot give each token of a shape its distinct experts.
func (r Rule) Fits(s Shape) error {
	switch r.Kind {
	case Hot:
		if r.Rank >= s.Ranks() {
			return fmt.Errorf("names rank %d, but the last rank is %d", r.Rank, s.Ranks()-1)
		}
		if _, experts := s.ExpertsOf(r.Rank); experts == 0 {
			return fmt.Errorf("names a rank that holds none of the %d experts", s.Experts)
		}
	case Grouped:
		if each := s.Experts / r.Groups.Count; each*r.Groups.Chosen < s.TopK {
			return fmt.Errorf("cannot give a token %d distinct experts from %d of %d groups, with %d experts in all",
				s.TopK, r.Groups.Chosen, r.Groups.Count, s.Experts)
		}
	case Local, Remote:
		for rank, tokens := range s.Tokens {
			_, within := s.ExpertsOf(rank)
			where := "on it"
			if r.Kind == Remote {
				within, where = s.Experts-within, "on other ranks"
			}
			if tokens > 0 && within < s.TopK {
				return fmt.Errorf("cannot give a token of rank %d its %d distinct experts, since there are %d %s", rank, s.TopK, within, where)
			}
		}
	}
	return nil
}
