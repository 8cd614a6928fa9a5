package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// flagGroups give the order of the flags in help. A flag that none lists is shown last.
var flagGroups = []struct{ title, names string }{
	{"WHAT TO MEASURE", "mode engine protocol transport device num-processes"},
	{"WORKLOAD", "model tokens tokens-by-rank hidden topk experts-per-rank experts dtype routing drop expert-map redundant-experts mask seed"},
	{"TIMING AND VERIFICATION", "warmup iters repeat sync cache graph verify no-diagnosis timeout inject"},
	{"OUTPUT", "format output verbose progress label run-id timeline dump"},
	{"PASS OR FAIL", "max-p99 min-bandwidth fail-on baseline max-repeat threshold metric strict"},
	{"NETWORK", "nvlink-backend require nic discover-nics fabric queue-pairs rows-per-write nixl-backend use-etcd"},
	{"PYTHON ENGINES", "python engine-option"},
	{"OTHER MODES", "sizes window hops test rounds plan"},
	{"LAUNCH AND ENVIRONMENT", "world-size rank master-addr join-timeout env unset-env sysfs"},
	{"FOR THE COMMAND LINES OF NIXL'S TESTS", "use-tcp-store skip-nic-discovery disable-ll-nvlink timeout-ms validate-phase-failures"},
}

// fewFlags is the most that a command lists without groups.
const fewFlags = 12

// An example is a command line, and what it is for.
type example struct{ purpose, line string }

// examples end the help of the command that they are listed under.
var examples = map[string][]example{
	"epbench": {
		{"Measure two ranks on this machine", "epbench"},
		{"Measure DeepSeek-V3's decode step on two nodes of 8 GPUs", "srun -N2 --gpus-per-node=8 --cpus-per-task=16 epbench --model=deepseek-v3 --tokens=128"},
		{"Compare both protocols over a range of batch sizes, and keep the results", "epbench --protocol=ll,ht --tokens=1..1Kx4 --output=results.jsonl --output=report.html"},
		{"Find a slow link or node", "srun -N4 --gpus-per-node=8 --cpus-per-task=16 epbench --mode=pairs"},
		{"Compare new results with a baseline", "epbench compare baseline.jsonl results.jsonl"},
	},
	"sweep": {
		{"List the cases of a file", "epbench sweep nightly.yaml --dry-run"},
		{"Measure them, or continue an interrupted run", "epbench sweep nightly.yaml --output=results.jsonl --resume"},
	},
	"selftest": {
		{"Check two nodes, and write JUnit", "srun -N2 --gpus-per-node=8 --cpus-per-task=16 epbench selftest --output=selftest.xml"},
		{"Run some of the checks", "epbench selftest --run=connection"},
	},
	"doctor": {{"Check every node of an allocation", "srun -N4 --gpus-per-node=8 epbench doctor"}},
	"compare": {
		{"Fail if a case is more than 10% slower", "epbench compare baseline.jsonl results.jsonl --threshold=10%"},
		{"Compare the protocols within one set of results", "epbench compare --by protocol results.jsonl"},
	},
	"report": {{"Make a web page and a CSV file", "epbench report results.jsonl --output=report.html --output=results.csv"}},
}

// setHelp replaces the library's help, whose groups and flags are in alphabetical order, and which has no examples.
func setHelp(app *cli.App) {
	const (
		name        = "NAME:\n   {{template \"helpNameTemplate\" .}}\n\nUSAGE:\n   {{template \"usageTemplate\" .}}\n"
		description = "{{if .Description}}\nDESCRIPTION:\n   {{template \"descriptionTemplate\" .}}\n{{end}}"
		commands    = "\nCOMMANDS:{{template \"visibleCommandTemplate\" .}}\n"
	)
	// As a quoted string, no part of the text can pass for a template's action.
	literal := func(text string) string { return fmt.Sprintf("{{%q}}", text) }
	flags := slices.Concat(app.Flags, []cli.Flag{cli.HelpFlag, cli.VersionFlag})
	app.CustomAppHelpTemplate = name + description + commands + literal(flagsHelp(flags)+examplesHelp(app.Name))
	for _, command := range app.Commands {
		if command.Subcommands == nil {
			command.CustomHelpTemplate = name + description + literal(flagsHelp(command.Flags)+examplesHelp(command.Name))
		}
	}
}

func flagsHelp(flags []cli.Flag) string {
	if len(flags) <= fewFlags {
		return groupHelp("FLAGS", flags)
	}
	var text strings.Builder
	rest := slices.Clone(flags)
	for _, group := range flagGroups {
		var members []cli.Flag
		for name := range strings.FieldsSeq(group.names) {
			if i := slices.IndexFunc(rest, func(f cli.Flag) bool { return f.Names()[0] == name }); i >= 0 {
				members = append(members, rest[i])
				rest = slices.Delete(rest, i, i+1)
			}
		}
		text.WriteString(groupHelp(group.title, members))
	}
	// What is left of a command's flags is its own, and matters most.
	if !slices.Contains(flags, cli.VersionFlag) {
		return groupHelp("FLAGS", rest) + text.String()
	}
	return text.String() + groupHelp("OTHER FLAGS", rest)
}

func groupHelp(title string, flags []cli.Flag) string {
	if len(flags) == 0 {
		return ""
	}
	lines := []string{"", title + ":"}
	for _, f := range flags {
		lines = append(lines, flagHelp(f.(cli.DocGenerationFlag)))
	}
	return strings.Join(lines, "\n") + "\n"
}

func flagHelp(f cli.DocGenerationFlag) string {
	name, usage := "--"+f.Names()[0], f.GetUsage()
	if f.TakesValue() {
		name += " VALUE"
		if text := f.GetDefaultText(); text != "" {
			usage += " (default: " + text + ")"
		}
	}
	for _, alias := range f.Names()[1:] {
		usage += "; also " + strings.Repeat("-", min(len(alias), 2)) + alias
	}
	return fmt.Sprintf("   %-26s %s", name, usage)
}

func examplesHelp(command string) string {
	if examples[command] == nil {
		return ""
	}
	var blocks []string
	for _, e := range examples[command] {
		blocks = append(blocks, "   # "+e.purpose+"\n   "+e.line+"\n")
	}
	return "\nEXAMPLES:\n" + strings.Join(blocks, "\n")
}
