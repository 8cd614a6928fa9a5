package placement

import (
	"testing"

	"epbench/internal/backends"
	"epbench/internal/config"
	"epbench/internal/testenv"
)

// A trial with a masked rank, or with other queue pairs, says nothing of the next case of a sweep.
func TestOnlyCasesWithTheSameTrafficShareATrial(t *testing.T) {
	p := placed(t, "slurm", dgx("a", "0-55", "0"), dgx("b", "0-55", "0"))
	p.Cluster.trials = map[string]trialResult{}
	trials := 0
	p.request.Trial = func(*Placement) (string, error) {
		trials++
		return "", nil
	}
	for _, c := range []struct {
		asked config.Case
		want  int
	}{
		{config.Case{Mask: []int{1}}, 1},
		{config.Case{}, 2},
		{config.Case{Tokens: 64}, 2},
		{config.Case{QueuePairs: 64}, 3},
	} {
		p.Asked = c.asked
		_, err := p.try(backends.Paths{Between: backends.Verbs})
		testenv.Must(t, err)
		if trials != c.want {
			t.Errorf("%d trials after %+v, want %d", trials, c.asked, c.want)
		}
	}
}
