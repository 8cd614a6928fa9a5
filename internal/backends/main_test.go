package backends_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"epbench/internal/backends"
	"epbench/internal/job"
	nixltransport "epbench/internal/transport/nixl"
	verbstransport "epbench/internal/transport/verbs"
	"epbench/internal/verbs"
	"epbench/mpi"
	"epbench/nixl"
)

// taskArgument makes the test binary a task. A setup follows it.
const taskArgument = "__task"

// Tasks and ranks need the main thread, as they do in the real program.
func init() { runtime.LockOSThread() }

func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 1 && os.Args[1] == job.RankArgument:
		os.Exit(exitCode(job.ServeRank(func(rank *job.Rank) (job.Outcome, error) {
			return job.Outcome{}, runSuite(rank, nil)
		})))
	case len(os.Args) > 2 && os.Args[1] == taskArgument:
		os.Exit(runTask([]byte(os.Args[2])))
	}
	os.Exit(m.Run())
}

func exitCode(err error) int {
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, err)
	return 1
}

func runTask(input []byte) int {
	var s setup
	if err := json.Unmarshal(input, &s); err != nil {
		return exitCode(err)
	}
	launch, err := mpi.Detect()
	if err != nil {
		return exitCode(err)
	}
	task, err := job.Join(launch, job.Options{Timeout: time.Minute})
	if err != nil {
		return exitCode(err)
	}
	task.Hosts = slices.Repeat([]string{"here"}, task.Count)
	each := len(s.NodeOf) / task.Count
	run := job.Run{Ranks: slices.Repeat([]int{each}, task.Count), Inputs: slices.Repeat([][]byte{input}, each)}
	if s.Paths.InTask() {
		run.Inside = func(rank *job.Rank) (job.Outcome, error) {
			return job.Outcome{}, runSuite(rank, task.World)
		}
	}
	results, err := task.Run(run)
	if !task.Reports() {
		return task.Finish(0)
	}
	if err == nil {
		fmt.Println(passed(len(results.Summaries)))
	}
	return task.Finish(exitCode(err))
}

// runSuite is the life of a rank.
func runSuite(rank *job.Rank, world *mpi.World) (err error) {
	settings := backends.Settings{World: world, NIXL: nixltransport.Options{Backend: nixl.UCX}}
	m := &member{group: rank, rank: rank.Rank(), ranks: rank.Size(), settings: settings}
	if err := json.Unmarshal(rank.Input, &m.setup); err != nil {
		return err
	}
	m.settings.Verbs = verbstransport.Options{
		Sysfs: "/sys", Route: verbs.Route{RetryTimeout: 10 * time.Second}, Notes: &verbstransport.Notes{},
		PathsTo: func(int) []verbstransport.Path { return []verbstransport.Path{{Device: m.NIC}} },
	}
	entry := devices[slices.IndexFunc(devices, func(d testDevice) bool { return d.name == m.Device })]
	if m.device, err = entry.open(m.rank); err != nil {
		return err
	}
	for _, c := range suites[m.Suite] {
		if m.rank == 0 {
			fmt.Fprintln(os.Stderr, "check:", c.name)
		}
		before := sharedMappings()
		if err := c.run(m); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		if left := sharedMappings() - before; left > 0 {
			return fmt.Errorf("%s: %d shared regions are still mapped", c.name, left)
		}
	}
	return m.device.Close()
}

func sharedMappings() int {
	maps, _ := os.ReadFile("/proc/self/maps")
	return bytes.Count(maps, []byte("memfd:epbench"))
}
