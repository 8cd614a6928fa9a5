package cli

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"

	"github.com/urfave/cli/v2"

	"epbench/internal/backends"
	"epbench/internal/version"
)

// version needs no job: under a launcher, only task 0 prints, about its own node.
func (p *program) version(c *cli.Context) error {
	format, err := readFormat(c)
	if err != nil || p.launch.Task != 0 {
		return err
	}
	about := struct {
		Version   string             `json:"version"`
		Commit    string             `json:"commit"`
		Go        string             `json:"go"`
		Libraries backends.Libraries `json:"libraries"`
	}{version.Number, version.Commit(), runtime.Version(), backends.FindLibraries(backends.TransportNames()...)}
	about.Libraries[backends.MPI] = backends.FindMPI(p.launch)

	if format == formatJSON {
		err = json.NewEncoder(p.stdout).Encode(about)
	} else {
		lines := append([]string{fmt.Sprintf("epbench %s (%s), %s", about.Version, about.Commit, about.Go)}, about.Libraries.Lines()...)
		_, err = fmt.Fprintln(p.stdout, strings.Join(lines, "\n"))
	}
	if err != nil {
		p.code = complain(exitFailed, err)
	}
	return nil
}
