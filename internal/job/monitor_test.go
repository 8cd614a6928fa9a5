package job

import (
	"strings"
	"testing"
	"time"

	"epbench/mpi"
)

// A blockedLink sends, but never receives.
type blockedLink struct{ link }

func (blockedLink) Send(int, []byte) error              { return nil }
func (blockedLink) Receive() (int, []byte, bool, error) { return 0, nil, false, nil }
func (blockedLink) Busy() bool                          { return false }

func TestATaskWithABlockedQueueLetsTaskZeroReportFirst(t *testing.T) {
	t.Parallel()
	const limit = time.Second
	task := &Task{Index: 1, Count: 3, Hosts: []string{"a", "a", "a"}, World: &mpi.World{}, link: blockedLink{}, timeout: limit, wasRank: true}
	start := time.Now()
	_, err := task.run("rank", Run{Ranks: []int{1, 1, 1}, Inside: func(r *Rank) (Outcome, error) {
		_, err := r.Allgather(nil)
		return Outcome{}, err
	}})
	if err == nil || !strings.HasPrefix(err.Error(), "rank 0 (a): stopped responding") {
		t.Fatalf("the error is %v", err)
	}
	// Task 0 collects faults, prints, and then waits as long again before it ends the job.
	if took := time.Since(start); took < limit+2*faultGrace {
		t.Errorf("it blamed task 0 after only %v", took)
	}
}
