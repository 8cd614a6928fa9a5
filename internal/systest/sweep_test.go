package systest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"epbench/internal/config"
	"epbench/internal/testenv"
	"epbench/report"
)

// sweepOf saves a sweep of small cases, and returns the words that run it and its store.
func sweepOf(t *testing.T, rest string) (words, store string) {
	t.Helper()
	testenv.Slow(t)
	folder := t.TempDir()
	file, store := filepath.Join(folder, "sweep.yaml"), filepath.Join(folder, "store.jsonl")
	check(t, os.WriteFile(file, []byte("settings: {tokens: 4, hidden: 200, warmup: 1, iters: 3}\n"+rest), 0o666))
	return "sweep " + file + " --output=" + store, store
}

func storedIn(t *testing.T, path string) []*report.Record {
	t.Helper()
	records, _, err := report.Read(path)
	check(t, err)
	return records
}

// outline gives "TOKENS/REPEAT" for each record, and the status unless it is ok.
func outline(records []*report.Record) string {
	var words []string
	for _, r := range records {
		words = append(words, strings.TrimSuffix(fmt.Sprintf("%d/%d:%s", r.Config.Tokens, r.Repeat, r.Status), ":ok"))
	}
	return strings.Join(words, " ")
}

// inShell runs a line that names the binary itself.
func inShell(t *testing.T, c command, line string) *job {
	t.Helper()
	return c.behind("env", "EPBENCH_FORMAT=json", "sh", "-c", line).run(t)
}

func TestSweepGoesOnPastFailures(t *testing.T) {
	t.Parallel()
	inEach(t, []setup{{nil, "shm"}, {&mpich, "shm"}, {&openMPI, "shm"}}, func(t *testing.T, s setup) {
		words, store := sweepOf(t, `matrix:
  - {tokens: 1, repeat: 2}
  - {tokens: 2, inject: "kill:1", dump: "it's $(a) b"}
  - {tokens: 3, topk: 99}
  - {tokens: 4, inject: "hang:1", timeout: 1}
  - {tokens: 5, inject: "corrupt:0"}
  - {tokens: 6, nic: absent0}
  - {tokens: 7, repeat: 2}`)
		j := s.ranks(t, 2).run(t, words).wantExit(1)
		records := storedIn(t, store)
		if got := outline(records); got != "1/0 2/0:failed 3/0:failed 4/0:failed 5/0:wrong 6/0:failed 7/0 1/1 7/1" {
			t.Fatal(got)
		}
		equal(t, "what was printed", j.stdout(), readText(store))
		matches(t, j.stderr(), `(?s)run `+records[0].Run+`: 9 measurements to take.*: 1 of 9 taken in .* left\n.*: 9 of 9 taken in \w+, 5 failed\n`)
		var pids []int
		for _, r := range records {
			equal(t, "run", r.Run, records[0].Run)
			equal(t, "having a rerun command", r.Rerun != "", r.Status != report.StatusOK)
			if r.Status == report.StatusOK {
				equal(t, "a reused process", slices.Contains(pids, r.Ranks[1].PID), false)
				pids = append(pids, r.Ranks[1].PID)
			}
		}
		killed := records[1]
		matches(t, only(t, killed.Stderr), `^\[.* rank 1\] rank 1 kills itself`)
		matches(t, records[2].Error, "--topk=99 is more than")
		equal(t, "another case's output", len(records[2].Stderr), 0)
		matches(t, records[3].Error, `timeout (is|of) 1s`)

		line := killed.Rerun
		if s.mpi != nil { // which mpirun that is depends on the PATH
			rest, found := strings.CutPrefix(line, "mpirun -n 2 ")
			equal(t, "starting with mpirun", found, true)
			line = config.ShellLine(s.mpi.Argv(t, 2)) + " " + rest
		}
		again := only(t, inShell(t, alone, line).wantExit(1).records())
		equal(t, "the rerun", fmt.Sprint(again.Config, again.World, again.Error), fmt.Sprint(killed.Config, killed.World, killed.Error))
		equal(t, "a word with quotes in it", slices.Contains(again.Command, "--dump=it's $(a) b"), true)
	})
}

func TestARefusedRecordHasTheModelsShape(t *testing.T) {
	t.Parallel()
	words, store := sweepOf(t, `matrix:
  - {model: deepseek-v3, routing: "trace:absent.npy"}
  - {model: deepseek-v3, mode: ring}`)
	alone.run(t, words).wantExit(1)
	records := storedIn(t, store)
	equal(t, "the records", outline(records), "4/0:failed 4/0:failed")
	for _, r := range records {
		equal(t, "the top-k, experts and ranks", fmt.Sprint(r.Config.TopK, r.Config.Experts, r.World.Ranks), "8 256 2")
	}
}

func TestSweepVariesTheDevice(t *testing.T) {
	t.Parallel()
	words, store := sweepOf(t, "matrix: {repeat: 2, device: [cuda, cpu, auto], num-processes: 2}")
	alone.onGPUs(t).run(t, words).wantExit(0)
	var devices []string
	for _, r := range storedIn(t, store) {
		devices = append(devices, r.Config.Device)
	}
	equal(t, "devices", strings.Join(devices, " "), "cuda cpu cuda cuda cpu cuda")
}

func TestKilledSweepResumes(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		parallel(t, signal.String(), func(t *testing.T) {
			words, store := sweepOf(t, "matrix: {tokens: 1..3, repeat: 2}")
			table := store + ".csv"
			words += " --output=" + table
			other := alone.measure(t, words, "--run-id=other --tokens=1")[0]

			j := alone.start(t, words, "--repeat=1000")
			j.until("four records", func() bool { return len(j.records()) >= 4 })
			check(t, j.cmd.Process.Signal(signal))
			printed := j.wait().records()
			before := storedIn(t, store)
			equal(t, "having lost a printed record", len(before) < 2+len(printed), false)
			matches(t, readText(table), printed[0].Run)
			check(t, os.WriteFile(store, []byte(readText(store)+`{"schema":1,"mode":"e`), 0o666))

			repeats := len(before)/3 + 2
			resume := fmt.Sprint("--resume --repeat=", repeats)
			matches(t, alone.run(t, words, resume, "--dry-run").wantExit(0).stderr(), fmt.Sprintf("3 cases, %d measurements", 3*repeats+2-len(before)))
			matches(t, alone.run(t, words, resume).wantExit(0).stderr(), "warning: .* is cut short")
			var want []string
			for i := range 3 * repeats {
				want = append(want, fmt.Sprintf("%d/%d", 1+i%3, i/3))
			}
			after := storedIn(t, store)[2:]
			equal(t, "the run", outline(after), strings.Join(want, " "))
			equal(t, "its id", after[len(after)-1].Run, printed[0].Run)
			equal(t, "its steps in the table", strings.Count(readText(table), ",step,"), len(after))

			equal(t, "what a finished run measures", alone.run(t, words, resume).wantExit(0).stdout(), "")
			rest := alone.measure(t, words, "--resume --run-id="+other.Run)
			equal(t, "what the other run lacked", len(rest), 4)
		})
	}
}

// Slurm signals a job's processes one by one, so a rank may die before its task hears.
func TestACaseCutShortIsNotAFailure(t *testing.T) {
	t.Parallel()
	words, store := sweepOf(t, "matrix: [{tokens: 1}, {tokens: 2, inject: hang:1, timeout: 1h}]")
	j := alone.start(t, words)
	j.until("the first record", func() bool { return len(j.records()) == 1 })
	j.untilRanks(2)
	began := time.Now()
	for _, p := range j.processes() {
		if p.rank == 1 {
			check(t, syscall.Kill(p.pid, syscall.SIGTERM))
		}
	}
	j.until("the task to reap its ranks", func() bool { return len(j.processes()) <= 1 })
	time.Sleep(50 * time.Millisecond)
	check(t, j.cmd.Process.Signal(syscall.SIGTERM))
	j.wait()
	// On a machine so busy that the second signal came a second late, either is right.
	if got := outline(storedIn(t, store)); got != "1/0" && time.Since(began) < time.Second {
		t.Errorf("the store holds %s", got)
	}
}

// A failure on the mpi transport ends the launch.
func TestResumeUnderMPIKeepsAFailure(t *testing.T) {
	t.Parallel()
	words, store := sweepOf(t, `matrix: [{tokens: 1}, {tokens: 2, transport: mpi, inject: "hang:1", timeout: 1}, {tokens: 3}]`)
	equal(t, "ending well", mpirun(t, mpich, 2).run(t, words).exitCode() == 0, false)
	equal(t, "the first launch", outline(storedIn(t, store)), "1/0 2/0:failed")
	mpirun(t, mpich, 3).run(t, words, "--resume").wantRefusal("had 2 tasks, and this job has 3")
	mpirun(t, mpich, 2).run(t, words, "--resume").wantExit(1)
	equal(t, "both launches", outline(storedIn(t, store)), "1/0 2/0:failed 3/0")
}

func TestFullDiskLosesNoRecord(t *testing.T) {
	t.Parallel()
	words, store := sweepOf(t, "matrix: {tokens: 1..8}")
	disk := t.TempDir()
	j := alone.behind(unshare(t, "--mount", "mount -t tmpfs -o size=8k tmpfs "+disk)...).
		behind("sh", "-c", `"$@"; code=$?; cp `+disk+"/store.jsonl "+store+"; exit $code", "sh").
		run(t, strings.Replace(words, store, disk+"/store.jsonl", 1), "--format=table").wantExit(1)
	matches(t, j.stderr(), "could not be stored: .*no space left")
	kept, warnings, err := report.Read(store)
	check(t, err)
	equal(t, "the store's flaws", len(warnings), 0)
	equal(t, "having stored some", len(kept) > 0, true)
	equal(t, "the store and the log", outline(append(kept, storedIn(t, filepath.Join(j.logs, "stderr"))...)), "1/0 2/0 3/0 4/0 5/0 6/0 7/0 8/0")
}

func TestSweepsShareAStore(t *testing.T) {
	t.Parallel()
	words, store := sweepOf(t, "matrix: {tokens: 1..4, repeat: 2, num-processes: 1, iters: 1000}")
	jobs := []*job{alone.start(t, words), alone.start(t, words), alone.start(t, words)}
	var printed []string
	for _, j := range jobs {
		printed = slices.AppendSeq(printed, strings.Lines(j.wantExit(0).stdout()))
	}
	equal(t, "records", len(printed), 24)
	equal(t, "the store having just their lines", slices.Equal(slices.Sorted(strings.Lines(readText(store))), slices.Sorted(slices.Values(printed))), true)
}
