package job

import (
	"slices"
	"time"

	"epbench/internal/device"
	"epbench/internal/device/hostmem"
)

// A crew is a task's ranks. It may outlast a session.
type crew struct {
	page    *device.Region
	members []member
	board   board
	events  chan event

	// Where ranks come and go: the stage under way, its ranks, and the steps of those before.
	stage     int
	cast      []int
	pastSteps uint64
}

func (t *Task) newCrew(run Run) (*crew, error) {
	local, size := run.Ranks[t.Index], newRoster("", run.Ranks, nil).size()
	page, err := hostmem.AllocShared(int64(local)*vitalsStride + boardSize(size))
	if err != nil {
		t.broken, t.reporter = true, t.Index
		return nil, err
	}
	c := &crew{
		page: page, members: make([]member, local), board: boardAt(page, size),
		events: make(chan event, 4*local), // a call, a last word, and a death told twice
	}
	for i := range c.members {
		c.members[i].vitals = vitalsAt(page, i)
	}
	return c, nil
}

func (c *crew) disband() {
	// After a failure, more pieces may be on their way than there is room for.
	stopDropping := every(time.Millisecond, func() {
		for len(c.events) > 0 {
			<-c.events
		}
	})
	c.retire(func(*member) bool { return true })
	stopDropping()
	_ = c.page.Free()
}

// retire ends and reaps some of the ranks' processes.
func (c *crew) retire(leaves func(*member) bool) {
	var children []*child
	for i := range c.members {
		if m := &c.members[i]; m.child != nil && leaves(m) {
			children, m.child = append(children, m.child), nil
		}
	}
	stopRanks(children)
}

// elastic says that the session goes on without the ranks that it loses.
func (c *crew) elastic() bool { return c.cast != nil }

// steps is the most that a local rank has taken.
func (c *crew) steps() (most uint64) {
	for i := range c.members {
		most = max(most, c.members[i].steps.Load())
	}
	return c.pastSteps + most
}

// RunStages is Run for ranks that come and go. Each stage lists the ranks that
// take part in it, of which there must be one at least. Those that ended the
// stage before with Intermit go on, and the others are new processes.
//
// A rank that dies or falls silent is left out of collectives, and the rest hear
// of it from NextLoss. Unless it called Die, its stage is the last and ends with
// an error. On task 0, there are results for each stage that the rest finished.
func (t *Task) RunStages(run Run, stages [][]int) (all []Results, err error) {
	c, err := t.newCrew(run)
	if err != nil {
		return nil, err
	}
	defer c.disband()
	for c.stage, c.cast = range stages {
		results, err := t.hold("rank", run, c)
		if results.Summaries != nil {
			all = append(all, results)
		}
		if err != nil {
			return all, err
		}
		c.pastSteps = c.steps()
		c.retire(func(m *member) bool { return !m.stays })
	}
	return all, nil
}

// Intermit ends a rank's part in a stage, and returns when the next begins.
func (r *Rank) Intermit(outcome Outcome) error {
	if _, err := r.ask(request{Outcome: &outcome, Stays: true}); err != nil {
		return err
	}
	r.Stage++
	r.lossesSeen = 0
	return r.Working()
}

// takePlaces readies the members for a session. Those that stay from the last
// one are all in Intermit, so none is looking at the page.
func (s *session) takePlaces() {
	s.board.count.Store(0)
	for local, rank := range s.ranksOf(s.Index) {
		m := &s.members[local]
		*m = member{vitals: m.vitals, child: m.child, death: m.death, away: s.absent(rank)}
		if m.child == nil {
			*m.vitals = vitals{}
			m.death = nil
		}
		m.steps.Store(0)
	}
}

func (s *session) absent(rank int) bool { return s.elastic() && !slices.Contains(s.cast, rank) }

// newsInterval is how often tasks look for news of a loss on another node.
const newsInterval = 5 * time.Millisecond
