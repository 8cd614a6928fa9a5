package systest

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

var updateGuides = flag.Bool("update", false, "run the guides at their own scale, and rewrite the output that they quote")

// A guide is a page of docs/guides, with what its commands must do. The language of each fenced block gives its role:
//
//	yaml        a file to save, named by the comment on its first line
//	sh, python  a step to run
//	text        lines that the step before it printed
type guide struct {
	steps []guideStep
	// after checks what the steps left in their folder.
	after func(t *testing.T, folder string)
}

type guideStep struct {
	exit int
	// env and shrink are NAME=VALUE words. Those of shrink make the step quick or safe from noise, and -update ignores them.
	env, shrink string
	// quote has patterns that choose the lines to quote. Apart from numbers, the text that a pattern
	// matches must be the same in the guide and in a new run. Noise may change the rest of a line.
	quote []string
	// claim is a pattern that the quoted lines must match for the guide's prose to be true.
	claim string
}

// A fencedBlock's body is page[start:end].
type fencedBlock struct {
	language, body string
	start, end     int
}

var fence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

func fencedBlocks(page string) (blocks []fencedBlock) {
	for _, at := range fence.FindAllStringSubmatchIndex(page, -1) {
		blocks = append(blocks, fencedBlock{page[at[2]:at[3]], page[at[4]:at[5]], at[4], at[5]})
	}
	return blocks
}

// guideShell gives each of Slurm's nodes one rank. Its sbatch waits for the job, prints
// the job's log and returns the job's exit code, as a reader would look them up.
const guideShell = `
srun() { EPBENCH_NUM_PROCESSES=1 command srun "$@"; }
sbatch() {
	local job
	job=$(EPBENCH_NUM_PROCESSES=1 command sbatch --parsable "$@") || return
	while [[ -n $(squeue --noheader --job "$job") ]]; do sleep 0.2; done
	cat ./*-"$job".log
	return "$(scontrol show job "$job" | grep -oP ' ExitCode=\K\d+')"
}
`

// run follows the guide in an empty folder, and returns what each step printed.
func (g guide) run(t *testing.T, blocks []fencedBlock) (outputs []string) {
	t.Helper()
	folder, logs := filepath.Join(t.TempDir(), "my work"), t.TempDir()
	check(t, os.Mkdir(folder, 0o755))
	check(t, os.Symlink(script(""), filepath.Join(folder, "scripts")))
	program, steps, usesSlurm := guideShell, 0, false
	for _, b := range blocks {
		commands := b.body
		switch b.language {
		case "yaml":
			name, _, _ := strings.Cut(strings.TrimPrefix(b.body, "# "), "\n")
			check(t, os.WriteFile(filepath.Join(folder, name), []byte(b.body), 0o644))
			continue
		case "python":
			commands = fmt.Sprintf("%q <<'END'\n%sEND\n", testenv.Built(t, "pandas/bin/python3"), b.body)
		case "sh":
			usesSlurm = usesSlurm || strings.Contains(b.body, "srun ") || strings.Contains(b.body, "sbatch ")
		default:
			continue
		}
		if steps == len(g.steps) {
			t.Fatalf("the test has no step for:\n%s", b.body)
		}
		env := g.steps[steps].env
		if !*updateGuides {
			env += " " + g.steps[steps].shrink
		}
		log := filepath.Join(logs, strconv.Itoa(steps))
		program += fmt.Sprintf("(\nset -e\nexport EPBENCH_DEVICE=cpu %s\n%s) >%q 2>&1\necho $?\n", env, commands, log)
		steps++
	}

	c := command{
		prefix:   []string{"env", "--chdir=" + folder, "bash", "-c", program},
		env:      []string{"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"), "EPBENCH_NIXL_LIB=" + testenv.NIXL(t)},
		deadline: 5 * patience,
	}
	if usesSlurm {
		c = c.within(testenv.SlurmArgv(t, "SchedulerParameters=batch_sched_delay=0")...)
	}
	codes := strings.Fields(c.run(t).wantExit(0).stdout())
	if len(codes) != len(g.steps) {
		t.Fatalf("the guide has %d steps, and the test %d", len(codes), len(g.steps))
	}
	for i, step := range g.steps {
		outputs = append(outputs, readText(logs, strconv.Itoa(i)))
		if codes[i] != strconv.Itoa(step.exit) {
			t.Fatalf("step %d exits %s, want %d:\n%s", i, codes[i], step.exit, outputs[i])
		}
	}
	if g.after != nil {
		g.after(t, folder)
	}
	return outputs
}

// check runs the guide, and compares the output that it quotes with the real one.
func (g guide) check(t *testing.T, name string) {
	path := filepath.Join(testenv.Root(), "docs", "guides", name+".md")
	page := readText(path)
	blocks := fencedBlocks(page)
	outputs := g.run(t, blocks)
	var updated strings.Builder
	step, copied := -1, 0
	for _, b := range blocks {
		switch b.language {
		case "sh", "python":
			step++
		case "text":
			quoted := b.body
			if *updateGuides {
				quoted = g.steps[step].quotedLines(outputs[step])
			}
			g.steps[step].checkQuote(t, quoted, outputs[step])
			updated.WriteString(page[copied:b.start] + quoted)
			copied = b.end
		}
	}
	if *updateGuides && !t.Failed() {
		check(t, os.WriteFile(path, []byte(updated.String()+page[copied:]), 0o644))
	}
}

// quotedLines returns the lines that a pattern matches. If the first of them
// comes again, as when a job prints its verdicts twice, it starts again from there.
func (s guideStep) quotedLines(output string) string {
	chosen := regexp.MustCompile(strings.Join(s.quote, "|"))
	var lines []string
	for line := range strings.Lines(output) {
		line = strings.TrimRight(line, " \n")
		if !chosen.MatchString(line) {
			continue
		}
		if lines != nil && line == lines[0] {
			lines = nil
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n") + "\n"
}

func (s guideStep) checkQuote(t *testing.T, quoted, output string) {
	t.Helper()
	equal(t, "having patterns for the quote", len(s.quote) > 0, true)
	equal(t, "the quoted text that the patterns cover", s.quotedLines(quoted), quoted)
	matches(t, quoted, s.claim)
	for _, pattern := range s.quote {
		inGuide, inRun := shapesOf(pattern, quoted), shapesOf(pattern, output)
		if inGuide == nil || !slices.Equal(inGuide, inRun) {
			t.Errorf("for %#q the guide has %q, and the run %q; see -update", pattern, inGuide, inRun)
		}
	}
	if t.Failed() {
		t.Logf("the step printed:\n%s", output)
	}
}

var figure = regexp.MustCompile(`[-+]?\d[\d.]*( (us|ms|s)\b)?`)

// shapesOf returns the distinct matches of a pattern, without their numbers, units of time and alignment.
func shapesOf(pattern, text string) (shapes []string) {
	for _, match := range regexp.MustCompile("(?m)"+pattern).FindAllString(text, -1) {
		shapes = append(shapes, strings.Join(strings.Fields(figure.ReplaceAllString(match, "N")), " "))
	}
	slices.Sort(shapes)
	return slices.Compact(shapes)
}
