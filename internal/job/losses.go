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

// A casualty is a loss as tasks tell each other of it.
type casualty struct {
	Loss
	Fault fault
}

// A board lists a stage's losses at the end of the page of vitals. The task
// writes it, and its ranks read it in their waits.
type board struct {
	count  *atomic.Int64
	losses []Loss
}

func boardSize(ranks int) int64 { return vitalsStride + int64(ranks)*int64(unsafe.Sizeof(Loss{})) }

func boardAt(page *device.Region, ranks int) board {
	memory := page.Bytes()[page.Size()-boardSize(ranks):]
	return board{(*atomic.Int64)(unsafe.Pointer(&memory[0])), unsafe.Slice((*Loss)(unsafe.Pointer(&memory[vitalsStride])), ranks)}
}

// post passes over a loss that it has seen: a task hears of its own twice.
func (b board) post(loss Loss) {
	if count := b.count.Load(); !slices.Contains(b.losses[:count], loss) {
		b.losses[count] = loss
		b.count.Add(1)
	}
}

// NextLoss returns each of the stage's losses once. It is cheap enough to poll.
// When a collective returns, every rank that took no part in it can be had here.
func (r *Rank) NextLoss() (Loss, bool) {
	if r.lossesSeen == r.board.count.Load() {
		return Loss{}, false
	}
	r.lossesSeen++
	return r.board.losses[r.lossesSeen-1], true
}

// Die ends the rank with SIGKILL, as a loss that does not fail the run. Its task
// finds out as it would of any death.
func (r *Rank) Die(note time.Duration) {
	r.vitals.note.Store(int64(note))
	r.vitals.doomed.Store(true)
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

// giveUp deals with a local rank that has died or fallen silent.
func (s *session) giveUp(local int, f fault) {
	if !s.elastic() {
		s.fail(local, f)
		return
	}
	m := &s.members[local]
	// A stopped rank could wake, and write where its peers no longer expect it.
	_ = m.child.process.Kill()
	m.away, m.call = true, nil
	loss := Loss{Rank: s.first[s.Index] + local, Steps: m.steps.Load(), Planned: m.doomed.Load(), Note: time.Duration(m.note.Load())}
	s.board.post(loss)
	f.Ranks = []int{loss.Rank}
	s.send(0, message{Casualty: &casualty{loss, f}})
	s.forwardCalls()
	s.forwardResults()
}

// onCasualty tells the other tasks before it completes any collective without the rank.
func (l *leader) onCasualty(task int, c casualty) {
	l.tellOthers(message{Casualty: &c})
	l.results.Losses = append(l.results.Losses, c.Loss)
	l.tasks[task].ranks--
	if !c.Planned {
		l.unplanned = append(l.unplanned, c.Fault)
	}
	l.answerIfDue()
}
