package cli

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"epbench/internal/config"
	"epbench/internal/job"
	"epbench/internal/job/tcp"
	"epbench/internal/version"
)

// A request is a command that all tasks of a job carry out together.
type request struct {
	timeout time.Duration
	// joining has all but its Timeout, and its JoinTimeout only if the flag gave one.
	joining job.Options
	sysfs   string
	// agreed is what must be the same on every task.
	agreed any
	// problem is what this task found wrong with its input.
	problem error
	// check looks for more of that, once the task knows its place.
	check func(*job.Task) error
}

const defaultTimeout = time.Minute

// readRequest reads the joiningFlags.
func (p *program) readRequest(c *cli.Context) (r request, err error) {
	if r.joining.Rendezvous, err = readRendezvous(c, p.launch); err != nil {
		return r, err
	}
	if s := lookUp(c, "join-timeout", ""); s.source != fromDefault {
		if r.joining.JoinTimeout, err = parse(s, duration(config.MinTimeout)); err != nil {
			return r, err
		}
	}
	r.sysfs = defaultSysfs
	if s := lookUp(c, "sysfs", ""); s.source != fromDefault {
		r.sysfs, r.problem = parse(s, folder)
	}
	return r, nil
}

// readSurvey reads the flags of a command that only looks at each node.
func (p *program) readSurvey(c *cli.Context) (r request, format string, err error) {
	if r, err = p.readRequest(c); err != nil {
		return r, "", err
	}
	if format, err = readFormat(c); err != nil {
		return r, "", err
	}
	r.timeout, err = read(c, "timeout", timeoutFallback, duration(config.MinTimeout))
	r.agreed = []any{c.Command.Name, r.timeout}
	return r, format, err
}

// inJob joins the job and calls run, if no task has a problem. Tasks join even
// to refuse, so that the cause is given once and before the launcher kills anyone.
func (p *program) inJob(run func(*job.Task) int, r request) int {
	r.joining.Timeout = cmp.Or(r.timeout, defaultTimeout)
	r.joining.JoinTimeout = cmp.Or(r.joining.JoinTimeout, defaultJoinTimeout(r.joining.Timeout))
	task, err := job.Join(p.launch, r.joining)
	if err != nil {
		return p.failAlone(r.problem, err)
	}
	code, err := agree(task, r)
	if err != nil {
		return task.Finish(complainOnce(task, code, err))
	}
	return task.Finish(run(task))
}

// failAlone ends a task that could not join, and so cannot ask whether task 0
// has said why. Unless that is certain, it reports if it outlives task 0.
func (p *program) failAlone(problem, joining error) int {
	job.Stagger(p.launch)
	code, reports := exitBadInput, true
	switch {
	case problem != nil:
		reports = p.launch.Task == 0
	case errors.Is(joining, job.ErrIncomplete):
		// If task 0 never came, one task of each node says so.
		localIndex := os.Getenv("SLURM_LOCALID")
		if p.launch.Name == "torchrun" {
			localIndex = os.Getenv("LOCAL_RANK")
		}
		firstOnNode := cmp.Or(localIndex, "0") == "0"
		code = exitFailed
		reports = p.launch.Task == 0 || !errors.Is(joining, tcp.ErrFromLeader) && (firstOnNode || p.launch.Task == 1)
	}
	if !reports {
		return code
	}
	complain(code, cmp.Or(problem, joining))
	if p.launch.Name == "hydra" {
		abortHydra(code)
	}
	return code
}

// abortHydra asks MPICH's mpirun to end the job, in PMI's words. It takes no
// notice of a task that exits before starting MPI, so the others would each
// repeat the error, or wait for this one until the timeout.
func abortHydra(code int) {
	if fd, err := strconv.Atoi(os.Getenv("PMI_FD")); err == nil {
		time.Sleep(100 * time.Millisecond) // it drops output that is still on its way
		_, _ = unix.Write(fd, fmt.Appendf(nil, "cmd=abort exitcode=%d\n", code))
	}
}

// complainOnce prints an error that all tasks share.
func complainOnce(task *job.Task, code int, err error) int {
	if task.Reports() {
		return complain(code, err)
	}
	return code
}

// agree makes sure that every task has good input, and the same.
func agree(task *job.Task, r request) (code int, err error) {
	type stance struct {
		Host, Problem string
		Digest        [sha256.Size]byte
	}
	if r.problem == nil && r.check != nil {
		r.problem = r.check(task)
	}
	mine := stance{Digest: sha256.Sum256(fmt.Append(nil, version.Number, version.Commit(), r.agreed))}
	mine.Host, _ = os.Hostname() // only for errors
	if r.problem != nil {
		mine.Problem = r.problem.Error()
	}
	stances, err := job.Allgather(task, mine)
	if err != nil {
		return exitFailed, err
	}
	problems, dissent := make([]string, len(stances)), make([]string, len(stances))
	for i, s := range stances {
		problems[i], task.Hosts = s.Problem, append(task.Hosts, s.Host)
		if s.Digest != stances[0].Digest {
			dissent[i] = "the flags, EPBENCH_* variables or version differ from task 0's; give every task the same"
		}
	}
	return exitBadInput, cmp.Or(task.FirstProblem(problems), task.FirstProblem(dissent))
}
