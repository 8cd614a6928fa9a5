package systest

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"epbench/report"
)

// patience bounds every wait. It is there to end a hang, and says nothing of speed.
const patience = 60 * time.Second

// A command is a way to start epbench. The zero value starts it alone.
type command struct {
	prefix   []string // a launcher and wrappers, outermost first
	env      []string // NAME=value
	program  string   // another build than the one under test
	deadline time.Duration
	stderr   *os.File // in place of capturing it
}

// behind puts a wrapper or more launcher flags just before epbench.
func (c command) behind(words ...string) command {
	c.prefix = slices.Concat(c.prefix, words)
	return c
}

// within puts a wrapper before everything else.
func (c command) within(words ...string) command {
	c.prefix = slices.Concat(words, c.prefix)
	return c
}

// A job is a started command, with a working and a temporary folder of its own.
type job struct {
	t          *testing.T
	cmd        *exec.Cmd
	dir, tmp   string
	logs, mark string
	deadline   time.Time
	done       chan struct{}
}

// start asks for JSON, unless the flags say otherwise. Each string of flags is
// split at spaces. The job is killed when the test ends, and shown if that fails.
func (c command) start(t *testing.T, flags ...string) *job {
	t.Helper()
	j := &job{
		t: t, dir: t.TempDir(), tmp: t.TempDir(), logs: t.TempDir(), mark: "TEST_JOB=" + rand.Text(),
		deadline: time.Now().Add(cmp.Or(c.deadline, patience)), done: make(chan struct{}),
	}
	argv := slices.Concat(c.prefix, []string{cmp.Or(c.program, binary), "--format=json"}, strings.Fields(strings.Join(flags, " ")))
	j.cmd = exec.Command(argv[0], argv[1:]...)
	j.cmd.Dir, j.cmd.Env = j.dir, slices.Concat(cleanEnvironment(), []string{j.mark, "TMPDIR=" + j.tmp, "EPBENCH_PROGRESS=0"}, c.env)
	// Files, since a pipe that a stray process holds would keep Wait from returning.
	j.cmd.Stdout, j.cmd.Stderr = j.createLog("stdout"), cmp.Or(c.stderr, j.createLog("stderr"))
	j.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(t, j.cmd.Start())
	progress.add(t.Name())
	go func() {
		_ = j.cmd.Wait() // the state says more
		close(j.done)
	}()
	t.Cleanup(func() {
		for _, p := range j.processes() {
			_ = syscall.Kill(p.pid, syscall.SIGKILL)
		}
		<-j.done
		if t.Failed() {
			t.Logf("%s\n%v\nstdout:\n%.2000s\nstderr:\n%.4000s", j.cmd, j.cmd.ProcessState, j.stdout(), j.stderr())
		}
	})
	return j
}

// run returns once the command has exited, however it did.
func (c command) run(t *testing.T, flags ...string) *job {
	t.Helper()
	return c.start(t, flags...).wait()
}

// measure returns the records of a run that must go well.
func (c command) measure(t *testing.T, flags ...string) []report.Record {
	t.Helper()
	j := c.run(t, flags...).wantExit(0)
	records := j.records()
	if len(records) == 0 || len(records) != strings.Count(j.stdout(), "\n") {
		t.Fatal("standard output must be records and nothing else")
	}
	for _, r := range records {
		if r.Status != report.StatusOK || r.Error != "" || r.Verified.Wrong != 0 {
			t.Fatalf("exit code 0 with status %s, error %q, %+v", r.Status, r.Error, r.Verified)
		}
	}
	return records
}

// cleanEnvironment drops what would set flags, or pass for a launcher.
func cleanEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "_")
		return slices.Contains([]string{"EPBENCH", "SLURM", "OMPI", "PMI", "PMIX", "TORCHELASTIC", "JOB"}, name)
	})
}

func (j *job) createLog(name string) *os.File {
	file, err := os.Create(filepath.Join(j.logs, name))
	check(j.t, err)
	j.t.Cleanup(func() { _ = file.Close() })
	return file
}

func (j *job) stdout() string { return readText(j.logs, "stdout") }
func (j *job) stderr() string { return readText(j.logs, "stderr") }

// until polls for something that must happen before the job's deadline.
func (j *job) until(what string, happened func() bool) {
	j.t.Helper()
	for !happened() {
		if time.Now().After(j.deadline) {
			j.t.Fatalf("gave up waiting for %s; running: %+v", what, j.processes())
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (j *job) wait() *job {
	j.t.Helper()
	select {
	case <-j.done:
	case <-time.After(time.Until(j.deadline)):
		j.t.Fatalf("the job hangs; running: %+v", j.processes())
	}
	return j
}

func (j *job) exitCode() int { return j.wait().cmd.ProcessState.ExitCode() }

func (j *job) wantExit(code int) *job {
	j.t.Helper()
	if j.exitCode() != code {
		j.t.Fatalf("%v, want exit code %d", j.cmd.ProcessState, code)
	}
	return j
}

// records passes over other lines, since MPICH's mpirun reports a crash on standard output.
func (j *job) records() (records []report.Record) {
	j.t.Helper()
	for line := range strings.Lines(j.stdout()) {
		if strings.HasPrefix(line, "{") && strings.HasSuffix(line, "\n") {
			var r report.Record
			check(j.t, json.Unmarshal([]byte(line), &r))
			records = append(records, r)
		}
	}
	return records
}

// complaint returns the one error that the whole job must have printed.
func (j *job) complaint() string {
	j.t.Helper()
	stderr := strings.ReplaceAll(j.wait().stderr(), "epbench: warning: ranks outnumber", "")
	if strings.Count(stderr, "epbench: ") != 1 || strings.Contains(stderr, "goroutine ") {
		j.t.Fatal("want one error and no stack trace")
	}
	_, rest, _ := strings.Cut(stderr, "epbench: ")
	line, _, _ := strings.Cut(rest, "\n")
	return line
}

// A process is a living part of a job. Its rank is -1 unless it is a rank's own
// process, and its task is -1 unless it is a task.
type process struct{ pid, task, rank int }

// processes goes by a mark in the environment, which even orphans keep.
func (j *job) processes() (found []process) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		env := strings.Split(readText("/proc", entry.Name(), "environ"), "\x00")
		if !slices.Contains(env, j.mark) {
			continue
		}
		p := process{pid, -1, -1}
		switch args := strings.Split(readText("/proc", entry.Name(), "cmdline"), "\x00"); {
		case len(args) > 2 && args[1] == "__rank":
			p.rank, _ = strconv.Atoi(args[2])
		case args[0] == binary:
			p.task = taskIn(env)
		}
		found = append(found, p)
	}
	return found
}

func taskIn(env []string) (task int) {
	for _, name := range []string{"OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"} {
		for _, variable := range env {
			if _, err := fmt.Sscanf(variable, name+"=%d", &task); err == nil {
				return task
			}
		}
	}
	return 0
}

// wantNothingLeft looks in the job's own folders, and in any others given.
func (j *job) wantNothingLeft(folders ...string) {
	j.t.Helper()
	j.wait().until("every process to end", func() bool { return len(j.processes()) == 0 })
	for _, folder := range append(folders, j.dir, j.tmp) {
		entries, err := os.ReadDir(folder)
		check(j.t, err)
		for _, entry := range entries {
			j.t.Errorf("%s was left in %s", entry.Name(), folder)
		}
	}
}

// readText returns nothing for a file that cannot be read, as those of a process that has just ended.
func readText(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(path...))
	return string(text)
}
