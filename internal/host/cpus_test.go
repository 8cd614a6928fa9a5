package host

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"testing"
)

func lists(texts ...string) (cpus [][]int) {
	for _, text := range texts {
		cpus = append(cpus, ParseCPUList(text))
	}
	return cpus
}

func TestParseCPUList(t *testing.T) {
	for text, want := range map[string][]int{"": nil, "0-2,8\n": {0, 1, 2, 8}, "x,3,5-4,-1": {3}, "8191-99999999999": {8191}} {
		if got := ParseCPUList(text); !slices.Equal(got, want) {
			t.Errorf("%q gives %v, want %v", text, got, want)
		}
	}
}

func TestCoresGoByTheirLowestCPU(t *testing.T) {
	sysfs := tree(t, map[string]string{"devices/system/cpu/cpu5/topology/thread_siblings_list": "1,5"})
	if got, want := coresOf(sysfs, []int{5, 6}), map[int]int{5: 1, 6: 6}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestShareCPUs(t *testing.T) {
	coreOf := map[int]int{0: 0, 1: 1, 2: 2, 3: 3, 4: 0, 5: 1, 6: 2, 7: 3}
	for name, c := range map[string][2][][]int{
		"whole cores":            {lists("0-7", "0-7"), lists("0-1,4-5", "2-3,6-7")},
		"unevenly":               {lists("0-3", "0-3", "0-3"), lists("0", "1", "2-3")},
		"hyperthreads":           {lists("0,4", "0,4"), lists("0", "4")},
		"too few":                {lists("0-1", "0-1", "0-1"), lists("0-1", "0-1", "0-1")},
		"bound to their sockets": {lists("0-1", "2-3", "0-1", "2-3"), lists("0", "2", "1", "3")},
	} {
		before := fmt.Sprint(c[0])
		if got := ShareCPUs(c[0], coreOf); fmt.Sprint(got) != fmt.Sprint(c[1]) || fmt.Sprint(c[0]) != before {
			t.Errorf("%s: got %v, want %v", name, got, c[1])
		}
	}
}

func TestUnsharedRanks(t *testing.T) {
	for _, c := range []struct {
		allowed [][]int
		want    int
	}{
		{nil, 0},
		{lists("0-1", "0-1", "0-1"), 2},
		{lists("0-2", "0-1", "0"), 3}, // earlier ranks must move over
		{lists("0", "0", "1-7"), 2},   // though there are CPUs enough in all
	} {
		if got := UnsharedRanks(c.allowed); got != c.want {
			t.Errorf("%v fits %d ranks, want %d", c.allowed, got, c.want)
		}
	}
}

func TestPinAndUndo(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	m, err := Inspect(false)
	if err != nil || len(m.CPUs) == 0 || m.Memory <= 0 {
		t.Fatalf("got %+v and %v", m, err)
	}
	last := m.CPUs[len(m.CPUs)-1:]
	undo, err := Pin(last)
	if err != nil {
		t.Fatal(err)
	}
	pinned, _ := allowedCPUs(0)
	undo()
	if after, _ := allowedCPUs(0); !slices.Equal(pinned, last) || !slices.Equal(after, m.CPUs) {
		t.Errorf("from %v, pinned to %v and back to %v", m.CPUs, pinned, after)
	}
}
