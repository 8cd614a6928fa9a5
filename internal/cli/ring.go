package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"epbench/ring"
)

func (p *program) ringCommand() *cli.Command {
	return &cli.Command{
		Name: "ring", Usage: "plan and check the cabling of a switchless RoCE ring; --mode=ring times it",
		Subcommands: []*cli.Command{p.ringInventoryCommand(), p.ringPlanCommand(), p.ringMapCommand(), p.ringCheckCommand()},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return fmt.Errorf("unknown command %q; ring takes inventory, plan, map or check", c.Args().First())
			}
			return errors.New("ring needs a command: inventory, plan, map or check; to time a ring, use --mode=ring")
		},
	}
}

func inventoryFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "inventory", Usage: "the output of ring inventory, or - for standard input"},
		&cli.StringFlag{Name: "hosts", Usage: "the hosts in rank order, such as a,b,c,d", DefaultText: "as in the inventory"},
	}
}

// readRing reads the inventoryFlags.
func readRing(c *cli.Context) (*ring.Plan, error) {
	inventory, err := required(c, "inventory", inventoryFile)
	if err != nil {
		return nil, err
	}
	if hosts := lookUp(c, "hosts", ""); hosts.source != fromDefault {
		if inventory, err = parse(hosts, func(value string) (ring.Inventory, error) {
			return inventory.Reorder(strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(", \t\r\n\"'", r) }))
		}); err != nil {
			return nil, err
		}
	}
	return ring.New(inventory)
}

// required reads a flag that has no default.
func required[T any](c *cli.Context, name string, parser func(string) (T, error)) (value T, err error) {
	s := lookUp(c, name, "")
	if s.source == fromDefault {
		return value, fmt.Errorf("--%s is missing; see %s --help", name, c.Command.HelpName)
	}
	return parse(s, parser)
}

func inventoryFile(path string) (inventory ring.Inventory, err error) {
	file := os.Stdin
	if path != "-" {
		file, err = os.Open(path)
	}
	if err == nil {
		defer file.Close()
		inventory, err = ring.ReadInventory(file)
	}
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot be read: %w", unreadable.Err)
	}
	return inventory, err
}

// answer prints the result of a command that needs no job. Under a launcher, only task 0 prints.
func (p *program) answer(format string, value any, lines, warnings []string) {
	if p.launch.Task != 0 {
		return
	}
	var err error
	if format == formatJSON {
		err = json.NewEncoder(p.stdout).Encode(value)
	} else {
		_, err = fmt.Fprintln(p.stdout, strings.Join(lines, "\n"))
	}
	printWarnings(warnings)
	if err != nil {
		p.code = complain(exitFailed, err)
	}
}
