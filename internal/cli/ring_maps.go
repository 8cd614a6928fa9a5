package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"epbench/ring"
)

const mostHCAs = 64

func (p *program) ringMapCommand() *cli.Command {
	return &cli.Command{
		Name: "map", Usage: "show the peer map that one rank reads from the B12X_ROCE_* variables", Action: p.ringMap,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "ranks", Usage: upTo("the number of ranks", ring.MaxHosts)},
			&cli.StringFlag{Name: "rank", Usage: "the rank whose map to show, from 0"},
			&cli.StringFlag{Name: "hcas", Usage: upTo("the number of RDMA devices that the rank uses", mostHCAs)},
			formatFlag(),
		},
	}
}

func (p *program) ringMap(c *cli.Context) error {
	format, err := readFormat(c)
	if err != nil {
		return err
	}
	ranks, err := required(c, "ranks", whole(2, ring.MaxHosts))
	if err != nil {
		return err
	}
	rank, err := required(c, "rank", whole(0, ranks-1))
	if err != nil {
		return err
	}
	hcas, err := required(c, "hcas", whole(1, mostHCAs))
	if err != nil {
		return err
	}
	peers, err := ring.ReadEnv(os.Getenv).PeerMap(ranks, rank, hcas)
	if err != nil {
		return err
	}
	lines := []string{"peer  HCAs"}
	for peer, indices := range peers {
		if peer != rank {
			lines = append(lines, fmt.Sprintf("%4d  %s", peer, strings.Trim(fmt.Sprint(indices), "[]")))
		}
	}
	p.answer(format, peers, lines, nil)
	return nil
}

func (p *program) ringCheckCommand() *cli.Command {
	return &cli.Command{
		Name: "check", Usage: "check the B12X_ROCE_* variables against the cables, and against the other end of each path", Action: p.ringCheck,
		Flags: append(inventoryFlags(), formatFlag(),
			&cli.StringFlag{Name: "rank", Usage: "the rank that B12X_ROCE_PEER_HCA_MAP is for", DefaultText: "this host's"}),
	}
}

func (p *program) ringCheck(c *cli.Context) error {
	format, err := readFormat(c)
	if err != nil {
		return err
	}
	plan, err := readRing(c)
	if err != nil {
		return err
	}
	envs, err := readEnvs(c, plan.Hosts)
	if err != nil {
		return err
	}
	warnings, err := plan.Check(envs)
	mismatches, readable := errors.AsType[ring.Misfits](err)
	if err != nil && !readable {
		return err
	}
	lines := []string{"the peer maps fit the cables, and both ends of every path agree"}
	if mismatches != nil {
		lines, p.code = mismatches, exitFailed
	}
	p.answer(format, struct {
		OK       bool     `json:"ok"`
		Problems []string `json:"problems"`
		Warnings []string `json:"warnings"`
	}{mismatches == nil, append([]string{}, mismatches...), append([]string{}, warnings...)}, lines, warnings)
	if mismatches != nil && p.launch.Task == 0 {
		complain(exitFailed, mismatches[:1])
	}
	return nil
}

// readEnvs gives every rank this environment, but a single map only to its own.
func readEnvs(c *cli.Context, hosts []string) ([]ring.Env, error) {
	own := ring.ReadEnv(os.Getenv)
	shared := own
	shared.Map = ""
	envs := slices.Repeat([]ring.Env{shared}, len(hosts))
	name, _ := os.Hostname() // or else --rank must say
	rank := slices.Index(hosts, name)
	if s := lookUp(c, "rank", ""); s.source != fromDefault {
		var err error
		if rank, err = parse(s, whole(0, len(hosts)-1)); err != nil {
			return nil, err
		}
	}
	switch {
	case own.Map == "":
	case rank < 0:
		return nil, errors.New("B12X_ROCE_PEER_HCA_MAP is one rank's map, and this host is not in the inventory; say whose it is with --rank")
	default:
		envs[rank] = own
	}
	return envs, nil
}
