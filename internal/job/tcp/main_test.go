package tcp

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"epbench/mpi"
)

const (
	roleVariable    = "TCP_TEST_ROLE"
	patience        = 30 * time.Second // for what should happen; only a failure waits it out
	lastMessageSize = 8 << 20          // more than the kernel buffers
)

// TestMain lets the test binary stand in for a task.
func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "":
		os.Exit(m.Run())
	case "launched":
		launchedTask()
	case "abort":
		link := must(Join(must(Manual(1, 2, os.Args[1], ""))))
		_ = link.Send(0, make([]byte, lastMessageSize))
		link.Abort(7)
	}
}

// launchedTask has task 0 print where the tasks met, and each one's host.
func launchedTask() {
	launch := must(mpi.Detect())
	m := must(FromLauncher(launch.Task, launch.Tasks))
	if timeout := os.Getenv("TCP_TEST_TIMEOUT"); timeout != "" {
		m.Timeout = must(time.ParseDuration(timeout))
	}
	link, host := must(Join(m)), must(os.Hostname())
	if m.Names != nil && m.Names[m.Task] != host {
		must(0, fmt.Errorf("task %d is on %s, but the names are %v", m.Task, host, m.Names))
	}
	must(0, link.Send(0, []byte(m.Job+"@"+host)))
	if m.Task == 0 {
		hosts := make([]string, m.Tasks)
		for range m.Tasks {
			d := await(link)
			hosts[d.from] = strings.TrimPrefix(string(must(d.message, d.err)), m.Job+"@")
		}
		fmt.Printf("met at %s: %s\n", link.Address(), strings.Join(hosts, " "))
	}
	must(0, link.Finalize())
}

func must[T any](value T, err error) T {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	return value
}
