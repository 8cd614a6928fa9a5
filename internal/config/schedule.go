package config

import (
	"iter"
	"slices"
)

// A Measurement is one of a case's repeats, named as its record names it.
type Measurement struct {
	Case   string
	Repeat int
}

// Stored counts the records that a run already has of each measurement.
type Stored map[Measurement]int

// Schedule yields each case and repeat that is not stored yet. Repeats are
// interleaved, so that drift does not fall on one case.
func Schedule(cases []Case, stored Stored) iter.Seq2[Case, int] {
	return func(yield func(Case, int) bool) {
		skipped, names, rounds := Stored{}, make([]string, len(cases)), 0
		for i, c := range cases {
			names[i], rounds = c.Name(), max(rounds, c.Repeat)
		}
		for repeat := range rounds {
			for i, c := range cases {
				switch m := (Measurement{names[i], repeat}); {
				case repeat >= c.Repeat:
				case skipped[m] < stored[m]:
					skipped[m]++
				case !yield(c, repeat):
					return
				}
			}
		}
	}
}

// Name is the flags that ask for the case, as a line for the shell. It leaves
// out those that change no figure, and so may change when a run is resumed.
func (c Case) Name() string {
	return ShellLine(c.FlagsWithout("repeat", "timeout", "dump", "max-p99", "min-bandwidth", "fail-on"))
}

// FlagsWithout returns the case's flags but for those named.
func (c Case) FlagsWithout(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(c.Flags), func(flag string) bool {
		name, _ := SplitFlag(flag)
		return slices.Contains(names, name)
	})
}
