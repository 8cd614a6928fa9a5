package job

import (
	"errors"
	"fmt"
	"slices"

	"epbench/internal/lists"
	"epbench/internal/ranges"
)

// A cause orders faults: one of a higher cause can explain any of a lower.
type cause int

const (
	stalled cause = iota // all ranks are alive, and none makes progress
	failed               // a rank met an error
	gone                 // a rank died or stopped responding
	lost                 // a task died or stopped responding
)

// A fault is something that ends a session.
type fault struct {
	Cause cause
	Ranks []int
	Text  string
	Detail
}

// explain merges the faults that say the same as the first of the highest cause.
func explain(faults []fault) fault {
	root := slices.MaxFunc(faults, func(a, b fault) int { return int(a.Cause - b.Cause) })
	root.Ranks = nil
	for _, f := range faults {
		if f.Cause == root.Cause && f.Text == root.Text {
			root.Ranks = append(root.Ranks, f.Ranks...)
		}
	}
	slices.Sort(root.Ranks)
	root.Ranks = slices.Compact(root.Ranks)
	return root
}

// A layout says which task each member of a session belongs to.
type layout struct {
	noun  string // what a member is called
	first []int  // by task, and then the total
	hosts []string
}

func newLayout(noun string, ranksByTask []int, hosts []string) layout {
	first := []int{0}
	for task, ranks := range ranksByTask {
		first = append(first, first[task]+ranks)
	}
	return layout{noun, first, hosts}
}

func (r layout) size() int { return r.first[len(r.first)-1] }

func (r layout) ranksOf(task int) (ranks []int) {
	for rank := r.first[task]; rank < r.first[task+1]; rank++ {
		ranks = append(ranks, rank)
	}
	return ranks
}

func (r layout) hostOf(rank int) string {
	task, _ := slices.BinarySearch(r.first, rank+1)
	return r.hosts[task-1]
}

// name gives "rank 3 (n2)", or "ranks 0-7,9 (n1, n2)", for sorted ranks.
func (r layout) name(ranks ...int) string {
	name := r.noun + " " + ranges.Brief(ranks)
	if len(ranks) > 1 {
		name = r.noun + "s " + ranges.Brief(ranks)
	}
	if r.hosts == nil {
		return name
	}
	var hosts []string
	for _, rank := range ranks {
		hosts = append(hosts, r.hostOf(rank))
	}
	return fmt.Sprintf("%s (%s)", name, FewOf(hosts))
}

func (r layout) describe(f fault) string {
	if len(f.Ranks) == 0 {
		return f.Text
	}
	return r.name(f.Ranks...) + ": " + f.Text
}

// errorOf turns the fault that ended a session into what its tasks return.
func (r layout) errorOf(f fault) *Error {
	e := &Error{Text: r.describe(f), Rank: nobody, Detail: f.Detail}
	if len(f.Ranks) > 0 {
		e.Rank = f.Ranks[0]
	}
	return e
}

// FewOf lists the distinct names, cut short so that a message stays one line.
func FewOf(names []string) string {
	const most = 4
	return lists.JoinFew(slices.Compact(slices.Sorted(slices.Values(names))), ", ", most)
}

// FirstProblem turns a text from each task, empty where all is well, into one
// error. It names the tasks only if they do not all say the same.
func (t *Task) FirstProblem(problems []string) error {
	var faults []fault
	for task, problem := range problems {
		if problem != "" {
			faults = append(faults, fault{Cause: failed, Ranks: []int{task}, Text: problem})
		}
	}
	if faults == nil {
		return nil
	}
	first := explain(faults)
	if len(first.Ranks) == t.Count {
		first.Ranks = nil
	}
	return errors.New(newLayout("task", slices.Repeat([]int{1}, t.Count), t.Hosts).describe(first))
}
