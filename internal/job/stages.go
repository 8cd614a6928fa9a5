package job

import (
	"slices"
	"time"

	"epbench/internal/device"
	"epbench/internal/device/hostmem"
)

// A rankSet holds a task's ranks. It may outlast a session.
type rankSet struct {
	page     *device.Region
	members  []member
	lossList lossList
	events   chan event

	// Where ranks come and go: the stage under way, its ranks, and the steps of those before.
	stage     int
	active    []int
	pastSteps uint64
}

func (t *Task) newRankSet(run Run) (*rankSet, error) {
	local, size := run.Ranks[t.Index], newLayout("", run.Ranks, nil).size()
	page, err := hostmem.AllocShared(int64(local)*countersStride + lossListSize(size))
	if err != nil {
		t.broken, t.reporter = true, t.Index
		return nil, err
	}
	c := &rankSet{
		page: page, members: make([]member, local), lossList: lossListAt(page, size),
		events: make(chan event, 4*local), // a call, a last request, and two reports of a death
	}
	for i := range c.members {
		c.members[i].counters = countersAt(page, i)
	}
	return c, nil
}

func (c *rankSet) close() {
	// After a failure, more chunks may be on their way than there is room for.
	stopDropping := every(time.Millisecond, func() {
		for len(c.events) > 0 {
			<-c.events
		}
	})
	c.stopWhere(func(*member) bool { return true })
	stopDropping()
	_ = c.page.Free()
}

// stopWhere ends and reaps some of the ranks' processes.
func (c *rankSet) stopWhere(leaves func(*member) bool) {
	var children []*child
	for i := range c.members {
		if m := &c.members[i]; m.child != nil && leaves(m) {
			children, m.child = append(children, m.child), nil
		}
	}
	stopRanks(children)
}

// elastic says that the session goes on without the ranks that it loses.
func (c *rankSet) elastic() bool { return c.active != nil }

// steps is the most that a local rank has taken.
func (c *rankSet) steps() (most uint64) {
	for i := range c.members {
		most = max(most, c.members[i].steps.Load())
	}
	return c.pastSteps + most
}

// RunStages is Run for ranks that come and go. Each stage lists the ranks that
// take part in it, of which there must be one at least. Those that ended the
// stage before with EndStage go on, and the others are new processes.
//
// A rank that dies or stops responding is left out of collectives, and the rest hear
// of it from NextLoss. Unless it called Die, its stage is the last and ends with
// an error. On task 0, there are results for each stage that the rest finished.
func (t *Task) RunStages(run Run, stages [][]int) (all []Results, err error) {
	c, err := t.newRankSet(run)
	if err != nil {
		return nil, err
	}
	defer c.close()
	for c.stage, c.active = range stages {
		results, err := t.runSession("rank", run, c)
		if results.Summaries != nil {
			all = append(all, results)
		}
		if err != nil {
			return all, err
		}
		c.pastSteps = c.steps()
		c.stopWhere(func(m *member) bool { return !m.stays })
	}
	return all, nil
}

// EndStage ends a rank's part in a stage, and returns when the next begins.
func (r *Rank) EndStage(outcome Outcome) error {
	if _, err := r.ask(request{Outcome: &outcome, Stays: true}); err != nil {
		return err
	}
	r.Stage++
	r.lossesSeen = 0
	return r.Working()
}

// resetMembers readies the members for a session. Those that stay from the last
// one are all in EndStage, so none is looking at the page.
func (s *session) resetMembers() {
	s.lossList.count.Store(0)
	for local, rank := range s.ranksOf(s.Index) {
		m := &s.members[local]
		*m = member{counters: m.counters, child: m.child, death: m.death, inactive: s.absent(rank)}
		if m.child == nil {
			*m.counters = counters{}
			m.death = nil
		}
		m.steps.Store(0)
	}
}

func (s *session) absent(rank int) bool { return s.elastic() && !slices.Contains(s.active, rank) }

// lossPollInterval is how often tasks check for a loss on another node.
const lossPollInterval = 5 * time.Millisecond
