package job

import (
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"
)

// running holds this task's rank processes. Once a signal has come, its lock is
// never released, so nothing more is started and no death is reported.
var running struct {
	sync.Mutex
	children []*child
	cleanUp  func()
}

// OnSignal sets what must be undone, once the ranks are gone, if a signal ends the task.
func OnSignal(cleanUp func()) {
	running.Lock()
	defer running.Unlock()
	running.cleanUp = cleanUp
}

// EndOnSignal makes Ctrl-C and SIGTERM stop and reap the ranks before they end
// the task. Anything else that ends the task kills its ranks through the kernel.
func EndOnSignal() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		received, _ := (<-signals).(syscall.Signal)
		running.Lock()
		stopChildren(running.children)
		if running.cleanUp != nil {
			running.cleanUp()
		}
		// Die by the signal, which is how a shell knows to leave its loop.
		signal.Reset(received)
		_ = syscall.Kill(os.Getpid(), received)
		time.Sleep(100 * time.Millisecond)
		os.Exit(128 + int(received))
	}()
}

func startRank(start startMessage, prefix string, events chan<- event, notifier *deathNotifier) (*child, error) {
	running.Lock()
	defer running.Unlock()
	c, err := startChild(start, prefix, events, notifier)
	if err == nil {
		running.children = append(running.children, c)
	}
	return c, err
}

func stopRanks(children []*child) {
	running.Lock()
	defer running.Unlock()
	stopChildren(children)
	running.children = slices.DeleteFunc(running.children, func(c *child) bool { return slices.Contains(children, c) })
}
