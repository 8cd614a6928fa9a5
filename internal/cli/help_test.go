package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func helpOf(t *testing.T, words ...string) string {
	t.Helper()
	var out strings.Builder
	if err := (&program{stdout: &out}).app().Run(append(words, "--help")); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestHelpGroupsEveryFlagOnceAndEndsWithExamples(t *testing.T) {
	app := (&program{}).app()
	for command, flags := range map[string][]cli.Flag{"epbench": app.Flags, "epbench sweep": app.Command("sweep").Flags, "epbench selftest": app.Command("selftest").Flags} {
		words := strings.Fields(command)
		help := helpOf(t, words...)
		for _, f := range flags {
			if n := strings.Count(help, "\n   --"+f.Names()[0]+" "); n != 1 {
				t.Errorf("%s lists --%s %d times", command, f.Names()[0], n)
			}
		}
		own := examples[words[len(words)-1]]
		if !strings.Contains(help, "\nNETWORK:\n   --nvlink-backend ") || !strings.HasSuffix(help, own[len(own)-1].line+"\n") {
			t.Errorf("got\n%s", help)
		}
	}
}

func TestTheExamplesAreValidCommandLines(t *testing.T) {
	for _, group := range examples {
		for _, e := range group {
			app := (&program{}).app()
			ran := false
			action := func(c *cli.Context) error {
				ran = true
				_, err := readCases(c)
				return err
			}
			app.Action = action
			for _, command := range app.Commands {
				command.Action = action
			}
			words := strings.Fields(e.line)
			words = words[slices.Index(words, "epbench"):]
			if err := app.Run(flagsFirst(words, app.Flags, app.Commands)); err != nil || !ran {
				t.Errorf("%s: %v", e.line, err)
			}
		}
	}
}
