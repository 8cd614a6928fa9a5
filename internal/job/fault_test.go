package job

import (
	"fmt"
	"strings"
	"testing"

	"epbench/internal/ranges"
)

func TestExplain(t *testing.T) {
	members := newLayout("rank", []int{2, 1, 3}, []string{"a", "b", "c"})
	of := func(why cause, text string, ranks ...int) fault { return fault{Cause: why, Ranks: ranks, Text: text} }
	for want, faults := range map[string][]fault{
		"stuck":                        {of(stalled, "stuck")},
		"rank 2 (b): reset":            {of(stalled, "stuck"), of(failed, "reset", 2)},
		"rank 3 (c): killed":           {of(failed, "reset", 0), of(gone, "killed", 3), of(failed, "reset", 1)},
		"ranks 0-1 (a): silent":        {of(gone, "silent", 3), of(lost, "silent", 0, 1)},
		"rank 5 (c): first":            {of(failed, "first", 5), of(failed, "second", 0)},
		"ranks 1,3-4 (a, c): the same": {of(failed, "the same", 4), of(failed, "other", 2), of(failed, "the same", 1, 4), of(failed, "the same", 3)},
	} {
		if got := members.describe(explain(faults)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestListsStayShort(t *testing.T) {
	for _, c := range [][2]string{
		{ranges.Spell(nil), ""},
		{ranges.Spell([]int{0, 1, 2, 3, 8, 10, 11}), "0-3,8,10-11"},
		{FewOf(strings.Fields("d b a b c")), "a, b, c, d"},
		{FewOf(strings.Fields("f e d c b a")), "a, b, c, d and 2 more"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestFirstProblem(t *testing.T) {
	task := &Task{Count: 3, Hosts: []string{"a", "b", "c"}}
	for want, problems := range map[string][]string{
		"<nil>":                 {"", "", ""},
		"bad":                   {"bad", "bad", "bad"},
		"task 1 (b): bad":       {"", "bad", "worse"},
		"tasks 0,2 (a, c): bad": {"bad", "", "bad"},
	} {
		if got := fmt.Sprint(task.FirstProblem(problems)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestDescribeStall(t *testing.T) {
	for want, awaited := range map[string][]int{
		"alive": {nobody, nobody, nobody, nobody},
		"alive: rank 3 waits for rank 2; check the path between them":                              {1, 3, nobody, 2},
		"alive: rank 3 waits for rank 1, and rank 1 waits for rank 3; check the path between them": {3, 3, 0, 1},
	} {
		l := newLeader(&session{rankSet: new(rankSet), Task: &Task{Count: 2}, layout: newLayout("rank", []int{1, 3}, nil)})
		l.tasks[0].Awaited, l.tasks[1].Awaited = awaited[:1], awaited[1:]
		if got := l.describeStall(); !strings.HasSuffix(got, want) {
			t.Errorf("got %q, want it to end with %q", got, want)
		}
	}
}
