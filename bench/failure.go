package bench

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"epbench/internal/config"
	"epbench/internal/job"
	"epbench/report"
)

// unplanned is the record of a case that cannot run here. Its configuration is
// resolved as far as it can be, and is otherwise as asked.
func (c *cluster) unplanned(wanted config.Case, cause error) *report.Record {
	p := &plan{common: common{Case: wanted}, cluster: c}
	if !c.task.Broken() {
		_ = p.seatRanks() // which may be what failed
	}
	p.Device = cmp.Or(p.Device, wanted.Device)
	if len(p.Work.Tokens) == 0 {
		p.Work.Tokens, p.Work.Experts = []int{wanted.Tokens}, cmp.Or(p.Experts, wanted.ExpertsPerRank*len(p.seats))
	}
	record := p.newRecord()
	if record.Ranks == nil {
		record.Ranks = []report.Rank{}
	}
	record.Status, record.Error, record.Stderr = report.StatusFailed, cause.Error(), c.lastWords(cause)
	return record
}

var blamedRank = regexp.MustCompile(`\branks? (\d+)`)

// gatherTails collects the end of every rank's output. All tasks call it together.
func (c *cluster) gatherTails() []job.Tail {
	tails := job.TakeTails()
	if !c.task.Broken() {
		if all, err := job.Allgather(c.task, tails); err == nil {
			return slices.Concat(all...)
		}
	}
	return tails
}

// lastWords keeps a few of those, with that of the rank which the error names first.
func (c *cluster) lastWords(cause error) (lines []string) {
	tails := c.gatherTails()
	if blamed := blamedRank.FindStringSubmatch(fmt.Sprint(cause)); blamed != nil {
		if i := slices.IndexFunc(tails, func(t job.Tail) bool { return strings.HasSuffix(t.Prefix, " rank "+blamed[1]+"] ") }); i > 0 {
			tails[0], tails[i] = tails[i], tails[0]
		}
	}
	return linesOf(tails, mostNotes)
}

func linesOf(tails []job.Tail, most int) (lines []string) {
	for _, tail := range tails[:min(len(tails), most)] {
		for _, line := range tail.Lines {
			lines = append(lines, tail.Prefix+line)
		}
	}
	if more := len(tails) - most; more > 0 {
		lines = append(lines, fmt.Sprintf("the job's log has the output of %d more", more))
	}
	return lines
}

// rerunCommand measures one case once, in a job of this shape.
func (c *cluster) rerunCommand(wanted config.Case) string {
	words := append(c.launcherWords(), os.Args[0])
	words = append(words, wanted.FlagsWithout("repeat")...)
	if sysfs := c.sites[c.task.Index].Sysfs; sysfs != "/sys" {
		words = append(words, "--sysfs="+sysfs)
	}
	return config.ShellLine(words)
}

func (c *cluster) launcherWords() []string {
	task := c.task
	switch {
	case task.ByHand:
		return []string{"env", fmt.Sprint("WORLD_SIZE=", task.Count)}
	case task.Launch.Name == "none":
		return nil
	case task.Launch.Name == "slurm":
		return c.srunWords()
	}
	words := []string{"mpirun", "-n", fmt.Sprint(task.Count)}
	if c.nodes > 1 {
		var slots []string
		for _, tasks := range groupBy(task.Count, func(task int) int { return c.nodeOf[task] }) {
			slots = append(slots, fmt.Sprintf("%s:%d", c.sites[tasks[0]].Name, len(tasks)))
		}
		words = append(words, "-host", strings.Join(slots, ","))
	}
	return words
}

func (c *cluster) srunWords() []string {
	words := []string{"srun", fmt.Sprint("--nodes=", c.nodes), fmt.Sprint("--ntasks=", c.task.Count)}
	for _, option := range [][2]string{
		{"nodelist", "SLURM_STEP_NODELIST"}, {"partition", "SLURM_JOB_PARTITION"}, {"cpus-per-task", "SLURM_CPUS_PER_TASK"}, {"mpi", "SLURM_MPI_TYPE"},
	} {
		if value := os.Getenv(option[1]); value != "" {
			words = append(words, "--"+option[0]+"="+value)
		}
	}
	if gpus := os.Getenv("SLURM_GPUS_ON_NODE"); gpus != "" {
		words = append(words, "--gpus-per-node="+gpus)
	}
	return words
}
