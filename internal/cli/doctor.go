package cli

import (
	"encoding/json"

	"github.com/urfave/cli/v2"

	"epbench/internal/config"
	"epbench/internal/doctor"
	"epbench/internal/job"
)

func (p *program) doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "list each node's GPUs, NICs and libraries, and report configuration problems", Action: p.doctor,
		Flags: append(joiningFlags(), formatFlag(), pythonFlag(),
			&cli.StringFlag{Name: "timeout", Usage: timeoutUsage, DefaultText: timeoutFallback}),
	}
}

func (p *program) doctor(c *cli.Context) error {
	r, format, err := p.readSurvey(c)
	if err != nil {
		return err
	}
	p.code = p.inJob(func(task *job.Task) int {
		findings, err := doctor.Examine(task, r.sysfs, lookUp(c, "python", config.DefaultPython).value, r.timeout)
		if err == nil && task.Index == 0 {
			if format == formatJSON {
				err = json.NewEncoder(p.stdout).Encode(findings)
			} else {
				err = findings.Write(p.stdout)
			}
		}
		if err != nil {
			return complainOnce(task, exitFailed, err)
		}
		if findings.HasError() {
			return exitFailed
		}
		return exitOK
	}, r)
	return nil
}
