package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"epbench/internal/host"
	"epbench/internal/job"
	"epbench/ring"
)

func (p *program) ringInventoryCommand() *cli.Command {
	return &cli.Command{
		Name: "inventory", Usage: "list every node's RoCE ports, for plan and check; run it on all nodes", Action: p.ringInventory,
		Flags: append(joiningFlags(), &cli.StringFlag{Name: "timeout", Usage: timeoutUsage, DefaultText: timeoutFallback},
			&cli.StringFlag{Name: "format", Usage: "json is one line; table is the same, indented", DefaultText: formatTable}),
	}
}

func (p *program) ringInventory(c *cli.Context) error {
	r, format, err := p.readSurvey(c)
	if err != nil {
		return err
	}
	var mine ring.Node
	r.check = func(*job.Task) error {
		var errHost, errPorts error
		mine.Host, errHost = os.Hostname()
		mine.Ports, errPorts = host.RingPorts(r.sysfs)
		return cmp.Or(errHost, errPorts)
	}
	p.code = p.inJob(func(task *job.Task) int {
		nodes, err := job.Allgather(task, mine)
		if err != nil {
			return complainOnce(task, exitFailed, err)
		}
		inventory, warnings, err := oneForEachHost(nodes)
		if err != nil {
			return complainOnce(task, exitBadInput, err)
		}
		indented, _ := json.MarshalIndent(inventory, "", "  ") // rates are finite, and the rest is text
		p.launch.Task = task.Index                             // nodes joined by hand have no launcher to say
		p.answer(format, inventory, []string{string(indented)}, warnings)
		return p.code
	}, r)
	return nil
}

func oneForEachHost(nodes []ring.Node) (inventory ring.Inventory, warnings []string, err error) {
	for _, node := range nodes {
		if known := slices.IndexFunc(inventory, func(n ring.Node) bool { return n.Host == node.Host }); known >= 0 {
			if !slices.Equal(inventory[known].Ports, node.Ports) {
				return nil, nil, fmt.Errorf("two nodes with different ports are both called %s; give each host a name of its own", node.Host)
			}
			continue
		}
		inventory = append(inventory, node)
		if node.Ports == nil {
			warnings = append(warnings, node.Host+" has no RDMA device for RoCE; load its NIC's RDMA driver, such as mlx5_ib")
		}
	}
	return inventory, warnings, nil
}
