package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/host"
	"epbench/internal/job"
	"epbench/internal/job/tcp"
	"epbench/internal/workload"
	"epbench/mpi"
	"epbench/report"
)

// A simulation is a job of any size that fits one machine. Tasks 0 and 1 and
// their ranks are real processes, and a mirror plays the others. docs/performance.md
// has the method.
type simulation struct {
	Tasks, RanksPerTask int
	// Samples, unless 0, is how many times each rank reports for each series.
	Samples int
}

// costs are those of task 0, and of one of its ranks.
type costs struct {
	TaskBytes, RankBytes     int64 // peak resident memory
	TaskSeconds, RankSeconds float64
	Result                   *report.Record
}

// A role is what one of the two real tasks is told.
type role struct {
	simulation
	Meeting tcp.Rendezvous
}

const (
	// simulateArgument makes the test binary print a simulation's costs, for `make bench`.
	simulateArgument = "__simulate"
	taskArgument     = "__task"
	samplesVariable  = "SIMULATED_SAMPLES"
	patience         = 10 * time.Minute
)

// Ranks die with the thread that started them.
func init() { runtime.LockOSThread() }

func TestMain(m *testing.M) {
	if len(os.Args) < 3 || !slices.Contains([]string{job.RankArgument, taskArgument, simulateArgument}, os.Args[1]) {
		os.Exit(m.Run())
	}
	backends.Transports = append(backends.Transports, backends.Transport{Name: "void", Open: openVoid})
	if os.Args[1] == job.RankArgument {
		log.Fatal(job.ServeRank(serveAtLength))
	}
	var r role
	if err := json.Unmarshal([]byte(os.Args[2]), &r); err != nil {
		log.Fatal(err)
	}
	play := r.play
	if os.Args[1] == simulateArgument {
		play = r.run
	}
	c, err := play()
	if err := errors.Join(err, json.NewEncoder(os.Stdout).Encode(c)); err != nil {
		log.Fatal(err)
	}
}

// play is the life of a real task.
func (r role) play() (c costs, err error) {
	task, err := job.Join(mpi.Launch{Name: "none", Tasks: 1}, job.Options{Rendezvous: &r.Meeting, Timeout: patience})
	if err != nil {
		return c, err
	}
	// Task 1 has met only the mirror.
	task.Count, task.Hosts = r.Tasks, slices.Repeat([]string{"node"}, r.Tasks)
	if err := os.Setenv(samplesVariable, fmt.Sprint(r.Samples)); err != nil {
		return c, err
	}
	err = Run(task, []config.Case{{
		Mode: config.ModeE2E, Tokens: 8, Hidden: 128, TopK: 8, ExpertsPerRank: 8, Routing: workload.Rule{Kind: workload.Uniform},
		DType: device.BF16, Protocol: "ll", Warmup: 1, Iters: 10, Repeat: 1, Test: config.TestCycle,
		Sync: config.SyncNone, Verify: config.VerifyOff, Cache: config.CacheWarm,
		NumProcesses: r.RanksPerTask, Device: config.DeviceCPU, Transport: "void", NVLinkBackend: config.NVLinkIPC,
		Fabric: config.Auto, NIXLBackend: config.Auto, Timeout: patience,
	}}, "/sys", &c)
	if err != nil {
		return c, err
	}
	c.TaskBytes = host.CurrentUsage().Peak
	c.TaskSeconds, c.RankSeconds = cpuSeconds(syscall.RUSAGE_SELF), cpuSeconds(syscall.RUSAGE_CHILDREN)/float64(r.RanksPerTask)
	task.Finish(0)
	return c, nil
}

func cpuSeconds(who int) float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(who, &usage) // fails only for an unknown who
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

func (*costs) Progress(string, int) (update func(uint64), done func()) { return nil, func() {} }

func (c *costs) Record(r *report.Record) error {
	if r.Status != report.StatusOK {
		return errors.New(r.Error)
	}
	c.Result, c.RankBytes = r, r.Ranks[0].PeakMemory
	return nil
}

// serveAtLength reports its steps over and over, as if it had taken far more.
func serveAtLength(rank *job.Rank) (job.Outcome, error) {
	outcome, err := Serve(rank)
	var samples int
	if _, _ = fmt.Sscan(os.Getenv(samplesVariable), &samples); samples > 0 {
		for _, name := range []string{stepSeries, config.ModeDispatch, config.ModeCombine} {
			if times := outcome.Series[name]; times != nil {
				outcome.Series[name] = slices.Repeat(times, samples/len(times))
			}
		}
	}
	return outcome, err
}
