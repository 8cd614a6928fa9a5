package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"epbench/internal/config"
	"epbench/internal/formats"
	"epbench/internal/lists"
	"epbench/internal/timeline"
)

func timelineFlag() cli.Flag {
	return &cli.StringFlag{Name: "timeline", Usage: fmt.Sprintf(
		"write each rank's dispatch, combine and waits to this file, as a Chrome trace for Perfetto; keeps the slowest steps, up to %d MB", timeline.MostBytes/1_000_000)}
}

// A timelineFile collects the steps for --timeline. Its path is empty without that flag.
type timelineFile struct {
	path  setting
	trace timeline.Trace
}

// readTimeline also gives each case that takes steps its share of the file.
func readTimeline(c *cli.Context, cases []config.Case) (timelineFile, error) {
	file := timelineFile{path: lookUp(c, "timeline", "")}
	if file.path.source == fromDefault {
		return file, nil
	}
	if file.path.value == "" {
		return file, fmt.Errorf("%v: must be the name of a file", file.path)
	}
	var stepping []*config.Case
	measurements := 0
	for i, c := range cases {
		if slices.Contains([]string{config.ModeDispatch, config.ModeCombine, config.ModeE2E}, c.Mode) {
			stepping = append(stepping, &cases[i])
			measurements += c.Repeat
		}
	}
	if stepping == nil {
		return file, fmt.Errorf("%v: only --mode=dispatch, combine and e2e have a timeline", file.path)
	}
	for _, c := range stepping {
		c.TimelineSteps = max(1, timeline.MostSteps/measurements)
	}
	return file, nil
}

// check makes sure that the file can be written, and takes the place of no input and no other output.
func (f *timelineFile) check(outputs []setting, inputs []string) error {
	if f.path.value == "" {
		return nil
	}
	return checkDestinations([]setting{f.path}, func(path string) error {
		if formats.IsStore(path) {
			return errors.New("a .jsonl file is for records; name a .json file")
		}
		for _, output := range outputs {
			if destinationOf(output.value) == destinationOf(path) {
				return fmt.Errorf("%v names the same file", output)
			}
		}
		return nil
	}, inputs)
}

// write leaves an earlier file alone if there is nothing to put in its place.
func (f *timelineFile) write() error {
	switch {
	case f.path.value == "":
		return nil
	case f.trace.Measurements == nil:
		printWarnings([]string{fmt.Sprintf("%v was not written, since no case finished its steps", f.path)})
		return nil
	case f.trace.Dropped > 0:
		printWarnings([]string{fmt.Sprintf("%v is full, and omits the %s whose steps varied least", f.path, lists.Count(f.trace.Dropped, "measurement"))})
	}
	return formats.Replace(f.path.value, f.trace.Write)
}

// Timeline takes the steps of a measurement.
func (o *output) Timeline(m timeline.Measurement) { o.timeline.trace.Add(m) }
