package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func readPlanFile(t *testing.T, text string) (Phases, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "plan.json")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return ReadPhases(path)
}

func TestPlanAsEditorsSaveIt(t *testing.T) {
	const typed = "[\r\n\t[5, 0],\r\n\t[5, -0, 2]\r\n]\r\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(typed)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{typed, "\ufeff" + typed, wide} {
		if plan, err := readPlanFile(t, text); err != nil || plan.String() != "[[0,5],[-0,2,5]]" {
			t.Errorf("%q gives %v, %v", text, plan, err)
		}
	}
}

func TestPlanPastItsLimits(t *testing.T) {
	for _, text := range []string{"[" + strings.Repeat("[0],", MaxPhases) + "[0]]", "[[0]]" + strings.Repeat(" ", MaxPlanSize)} {
		if _, err := readPlanFile(t, text); err == nil || !strings.Contains(err.Error(), "than the limit") {
			t.Errorf("got %v, want a limit named", err)
		}
	}
}

func TestRejoins(t *testing.T) {
	plan, err := ReadPhases("[[0,1,2],[0,-1,3],[0,1,2,3],[0,-1,-2,3],[0,1],[0,2,3]]")
	if err != nil {
		t.Fatal(err)
	}
	// Rank 2 first leaves in good order, and rank 3 is away when others return.
	for life, want := range map[[2]int]string{{0, 0}: "[1 1 2]", {3, 1}: "[1]", {3, 5}: "[]", {1, 0}: "[]"} {
		if got := fmt.Sprint(plan.Rejoins(life[0], life[1])); got != want {
			t.Errorf("rank %d from phase %d sees %s come back, want %s", life[0], life[1], got, want)
		}
	}
}

func FuzzPlan(f *testing.F) {
	f.Add("[[0,1],[0,1,2,3],[-0,1,-2,3],[1,3]]")
	f.Fuzz(func(t *testing.T, text string) {
		plan, err := parsePhases([]byte(text))
		if err != nil {
			return
		}
		if again, err := parsePhases([]byte(plan.String())); err != nil || again.String() != plan.String() || plan.Fit(MaxRanks) != nil {
			t.Errorf("%v reads back as %v, %v", plan, again, err)
		}
	})
}
