// Package cli is epbench's command line.
package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"epbench/bench"
	"epbench/internal/config"
	"epbench/internal/console"
	"epbench/internal/doctor"
	"epbench/internal/job"
	"epbench/internal/version"
	"epbench/mpi"
)

// The exit codes.
const (
	exitOK        = 0
	exitFailed    = 1
	exitBadInput  = 2
	exitRegressed = 3 // or a threshold was missed
)

// A program is one run of the command line.
type program struct {
	launch mpi.Launch
	stdout io.Writer
	code   int
}

// Main runs the command line, on the locked main thread, and returns its exit code.
func Main(args []string) int {
	if len(args) > 1 && args[1] == job.RankArgument {
		return complain(exitFailed, job.ServeRank(serve))
	}
	job.EndOnSignal()
	file, err := reserveStdout()
	if err != nil {
		return complain(exitFailed, err)
	}
	stdout := console.Stdout(file)
	code := (&program{stdout: stdout}).run(args)
	if err := stdout.Flush(); err != nil {
		code = complain(exitFailed, err)
	}
	_ = console.Stderr.Flush() // There is nowhere left to report its failure.
	return code
}

func (p *program) run(args []string) int {
	var err error
	if p.launch, err = mpi.Detect(); err != nil {
		return complain(exitBadInput, err)
	}
	app := p.app()
	if err := app.Run(flagsFirst(args, app.Flags, app.Commands)); err != nil {
		return p.inJob(nil, request{problem: err})
	}
	return p.code
}

func serve(rank *job.Rank) (job.Outcome, error) {
	if rank.Role == doctor.Role {
		return doctor.Serve(rank)
	}
	return bench.Serve(rank)
}

func (p *program) app() *cli.App {
	help := p.stdout
	if p.launch.Task != 0 {
		help = io.Discard
	}
	commands := []*cli.Command{
		p.sweepCommand(),
		p.selftestCommand(),
		p.doctorCommand(),
		p.modelsCommand(),
		p.enginesCommand(),
		p.ringCommand(),
		p.compareCommand(),
		p.reportCommand(),
		p.completionCommand(),
		{Name: "version", Usage: "show the version, the commit and the libraries found", Flags: []cli.Flag{formatFlag()}, Action: p.version},
	}
	prepare(commands)
	app := &cli.App{
		Name:      "epbench",
		Usage:     "measure the expert-parallel dispatch and combine of mixture-of-experts models",
		UsageText: "[mpirun ... | srun ...] epbench [flags]\nepbench COMMAND [flags]",
		Description: "Flags marked * take a comma list or a range, such as 1,8 or 1..4Kx2, and every combination is measured.\n" +
			"In a count or a size, K is 1024, M is 1024K and G is 1024M.\n" +
			"Every flag can also be set as EPBENCH_<FLAG>, such as EPBENCH_NUM_PROCESSES.\n" +
			fmt.Sprintf("A job has at most %d ranks, and a run at most %d cases.", config.MaxRanks, config.MaxCases),
		Version:                   version.Number,
		Flags:                     measuringFlags(),
		Action:                    p.measure,
		Commands:                  commands,
		Writer:                    help,
		OnUsageError:              usageError,
		ExitErrHandler:            func(*cli.Context, error) {},
		DisableSliceFlagSeparator: true,
	}
	setHelp(app)
	return app
}

// nixlNames are what NIXL's elastic.py calls some flags.
var nixlNames = map[string][]string{
	"tokens": {"num-tokens"}, "hidden": {"hidden-dim"}, "topk": {"num-topk"}, "experts-per-rank": {"num-experts-per-rank"},
}

func measuringFlags() (flags []cli.Flag) {
	for _, f := range measureFlags {
		switch f.takes {
		case none:
			flags = append(flags, &cli.BoolFlag{Name: f.name, Usage: f.usage, DisableDefaultText: true})
		case one:
			flags = append(flags, &cli.StringFlag{Name: f.name, Usage: f.usage, DefaultText: f.fallback})
		case repeated:
			flags = append(flags, &cli.StringSliceFlag{Name: f.name, Usage: f.usage, KeepSpace: true})
		case many:
			flags = append(flags, &cli.StringFlag{Name: f.name, Aliases: nixlNames[f.name], Usage: "* " + f.usage, DefaultText: f.fallback})
		}
	}
	return slices.Concat(flags, envFlags(), joiningFlags(), outputFlags())
}

func formatFlag() cli.Flag {
	return &cli.StringFlag{Name: "format", Usage: "table or json", DefaultText: formatTable}
}

// usageError rewrites the flag package's errors as one line, with two dashes before a flag.
func usageError(c *cli.Context, err error, _ bool) error {
	if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
		return fmt.Errorf("unknown flag %q; see %s --help", "--"+name, c.Command.HelpName)
	}
	return errors.New(strings.Replace(err.Error(), ": -", ": --", 1))
}

func noArguments(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("unexpected argument %q; see %s --help", c.Args().First(), c.Command.HelpName)
	}
	return nil
}

// nothingIgnored refuses stray arguments, and flags before a command that it would not read.
func nothingIgnored(c *cli.Context) error {
	aliases := slices.Concat(slices.Collect(maps.Values(nixlNames))...)
	for _, name := range c.FlagNames() {
		// The library lists every name of a flag that was given.
		if slices.Contains(aliases, name) {
			continue
		}
		if !slices.ContainsFunc(c.Command.Flags, func(f cli.Flag) bool { return slices.Contains(f.Names(), name) }) {
			return fmt.Errorf("--%s does not apply to %s", name, c.Command.Name)
		}
	}
	return checkArguments(c)
}

// reserveStdout keeps standard output for results. Whatever libraries print
// there goes to standard error instead.
func reserveStdout() (*os.File, error) {
	fd, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, 3)
	if err == nil {
		err = unix.Dup3(unix.Stderr, unix.Stdout, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("reserve standard output for results: %w", err)
	}
	return os.NewFile(uintptr(fd), "standard output"), nil
}

// complain prints an error as one line, and returns the exit code for it.
func complain(code int, err error) int {
	fmt.Fprintln(console.Stderr, "epbench:", strings.ReplaceAll(err.Error(), "\n", "; "))
	return code
}
