package systest

import (
	"fmt"
	"sync"
	"time"
)

// progress counts the jobs that tests start, since go test prints nothing until a package is done.
var progress = jobCount{latestTest: "no test"}

type jobCount struct {
	mutex      sync.Mutex
	started    int
	latestTest string
}

func (c *jobCount) add(test string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.started++
	c.latestTest = test
}

// printEvery runs for the rest of the process's life.
func (c *jobCount) printEvery(interval time.Duration) {
	start := time.Now()
	for range time.Tick(interval) {
		c.mutex.Lock()
		fmt.Printf("systest: %v, %d jobs started, the latest by %s\n", time.Since(start).Round(time.Second), c.started, c.latestTest)
		c.mutex.Unlock()
	}
}
