package host

import (
	"os/exec"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"epbench/internal/testenv"
)

func TestTimeOnTheRunQueueIsLostAndSleepIsNot(t *testing.T) {
	testenv.Slow(t)
	runtime.LockOSThread() // for good, so that the pinned thread ends with the test
	var allowed, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	for cpu := 0; one.Count() == 0; cpu++ {
		if allowed.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	if err := unix.SchedSetaffinity(0, &one); err != nil {
		t.Fatal(err)
	}
	queue := WatchRunQueue()
	defer queue.Close()

	const period = 400 * time.Millisecond
	rival := exec.Command("sh", "-c", "while :; do :; done") // on the same CPU, which it inherits
	if err := rival.Start(); err != nil {
		t.Fatal(err)
	}
	for start := time.Now(); time.Since(start) < period; {
		continue
	}
	_, _ = rival.Process.Kill(), rival.Wait()
	if lost := queue.Lost(); lost < period/4 {
		t.Errorf("lost %v of %v beside a rival", lost, period)
	}

	start := time.Now()
	time.Sleep(period)
	if lost, late := queue.Lost(), time.Since(start)-period; lost > late+period/4 {
		t.Errorf("lost %v in a sleep that ended %v late", lost, late)
	}
}
