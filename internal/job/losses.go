package job

import (
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"epbench/internal/device"
)

// A Loss is a rank that a stage goes on without. Its process is dying or has
// been sent SIGKILL, so it will not wake up.
type Loss struct {
	Rank int
	// Steps is how often it called Stepped in this stage.
	Steps uint64
	// Planned says that it called Die, and Note is what it passed.
	Planned bool
	Note    time.Duration
}

// A lossReport is the message in which tasks tell each other of a loss.
type lossReport struct {
	Loss
	Fault fault
}

// A lossList lists a stage's losses at the end of the page of counters. The task
// writes it, and its ranks read it in their waits.
type lossList struct {
	count  *atomic.Int64
	losses []Loss
}

func lossListSize(ranks int) int64 { return countersStride + int64(ranks)*int64(unsafe.Sizeof(Loss{})) }

func lossListAt(page *device.Region, ranks int) lossList {
	memory := page.Bytes()[page.Size()-lossListSize(ranks):]
	return lossList{(*atomic.Int64)(unsafe.Pointer(&memory[0])), unsafe.Slice((*Loss)(unsafe.Pointer(&memory[countersStride])), ranks)}
}

// add ignores a loss that is already listed, since a task hears of its own twice.
func (b lossList) add(loss Loss) {
	if count := b.count.Load(); !slices.Contains(b.losses[:count], loss) {
		b.losses[count] = loss
		b.count.Add(1)
	}
}

// NextLoss returns each of the stage's losses once. It is cheap enough to poll.
// When a collective returns, every rank that took no part in it is listed here.
func (r *Rank) NextLoss() (Loss, bool) {
	if r.lossesSeen == r.lossList.count.Load() {
		return Loss{}, false
	}
	r.lossesSeen++
	return r.lossList.losses[r.lossesSeen-1], true
}

// Die ends the rank with SIGKILL, as a loss that does not fail the run. Its task
// finds out as it would of any death.
func (r *Rank) Die(note time.Duration) {
	r.counters.note.Store(int64(note))
	r.counters.plannedDeath.Store(true)
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

// onRankLost handles a local rank that has died or stopped responding.
func (s *session) onRankLost(local int, f fault) {
	if !s.elastic() {
		s.fail(local, f)
		return
	}
	m := &s.members[local]
	// A stopped rank could wake, and write where its peers no longer expect it.
	_ = m.child.process.Kill()
	m.inactive, m.call = true, nil
	loss := Loss{Rank: s.first[s.Index] + local, Steps: m.steps.Load(), Planned: m.plannedDeath.Load(), Note: time.Duration(m.note.Load())}
	s.lossList.add(loss)
	f.Ranks = []int{loss.Rank}
	s.send(0, message{LossReport: &lossReport{loss, f}})
	s.forwardCalls()
	s.forwardResults()
}

// onLossReport tells the other tasks before it completes any collective without the rank.
func (l *leader) onLossReport(task int, c lossReport) {
	l.broadcast(message{LossReport: &c})
	l.results.Losses = append(l.results.Losses, c.Loss)
	l.tasks[task].ranks--
	if !c.Planned {
		l.unplanned = append(l.unplanned, c.Fault)
	}
	l.answerIfDue()
}
