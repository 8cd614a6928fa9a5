package python

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/engine/enginetest"
	"epbench/internal/testenv"
)

func TestMain(m *testing.M) {
	code := m.Run()
	testenv.StopWarmPython()
	os.Exit(code)
}

func embedded(name string) *Library {
	libraries := Embedded()
	return libraries[slices.IndexFunc(libraries, func(l *Library) bool { return l.Name == name })]
}

func TestTorchConforms(t *testing.T) {
	for _, c := range enginetest.Cases {
		for _, protocol := range []engine.Protocol{engine.LL, engine.HT} {
			t.Run(fmt.Sprint(protocol, " ", c.Name), func(t *testing.T) {
				conform(t, embedded("torch"), c, protocol, engine.Env{})
			})
		}
	}
}

// The stand-in for CUDA runs the driver's events and graphs, and the adapter's fixed sizes.
func TestTorchConformsUnderAGraph(t *testing.T) {
	t.Setenv("PYTHONPATH", testenv.PythonFakes())
	t.Setenv("FAKE_TORCH_CUDA", "1")
	env := engine.Env{Asked: config.Case{Graph: true}, GPU: device.Info{UUID: "GPU-0"}}
	for _, c := range enginetest.Cases {
		if c.Drop == 0 || c.DType.Format().Prequantised {
			continue
		}
		for _, protocol := range []engine.Protocol{engine.LL, engine.HT} {
			t.Run(fmt.Sprint(protocol, " ", c.Name), func(t *testing.T) { conform(t, embedded("torch"), c, protocol, env) })
		}
	}
}

// NIXL EP takes few shapes, so each case is given the nearest.
func TestNIXLEPConforms(t *testing.T) { conformOverNIXLEP(t, embedded("nixl-ep"), enginetest.Cases) }

// The library's barrier goes by the ranks that a buffer is sized for, so three ranks can reach its limit.
func TestNIXLEPConformsPastTheLimitOfItsBarrier(t *testing.T) {
	library := *embedded("nixl-ep")
	library.Source += `
class NixlEP(NixlEP):
    def init(self):
        self.rank_capacity = 40
        self.mask_status = self.mask_status.new_zeros(40)
        super().init()
`
	conformOverNIXLEP(t, &library, enginetest.Cases[:1])
}

func conformOverNIXLEP(t *testing.T, library *Library, cases []enginetest.Case) {
	t.Setenv("PYTHONPATH", testenv.PythonFakes())
	t.Setenv("FAKE_TORCH_CUDA", "1")
	t.Setenv("FAKE_NIXL_EP", testenv.Built(t, "nixl"))
	for _, c := range cases {
		if library.Protocols[engine.LL].TakesDType(c.DType) {
			c.Hidden = library.Fit(config.Case{Hidden: c.Hidden}).Hidden
			c.Experts = (c.Experts + ranks - 1) / ranks * ranks
			t.Run(c.Name, func(t *testing.T) { conform(t, library, c, engine.LL, engine.Env{GPU: device.Info{UUID: "GPU-0"}}) })
		}
	}
}

// This adapter has the third shape, does not name its rows' sources, and rounds after every term.
func TestAPackedAdapterThatRoundsConforms(t *testing.T) {
	source, err := os.ReadFile("testdata/packed.py")
	if err != nil {
		t.Fatal(err)
	}
	library, err := Parse("packed", "packed.py", string(source))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range slices.Concat(enginetest.Cases[:1], enginetest.TrafficCases[:2]) {
		t.Run(c.Name, func(t *testing.T) { conform(t, library, c, engine.LL, engine.Env{}) })
	}
}

const ranks = 3

// conform takes the ranks through a case, each in a goroutine.
func conform(t *testing.T, library *Library, c enginetest.Case, protocol engine.Protocol, env engine.Env) {
	env.Asked.Python = testenv.WarmPython(t)
	env.Asked.Timeout = time.Minute
	env.NodeOf = make([]int, ranks)
	job := &job{failed: make(chan struct{})}
	for range ranks * ranks {
		job.mail = append(job.mail, make(chan []byte, 2))
	}
	var members sync.WaitGroup
	for rank := range ranks {
		members.Go(func() {
			runtime.LockOSThread() // for good, so that a child which is left over dies with the goroutine
			env := env
			env.Group = member{job, rank, ranks}
			if err := c.Run(library.Open, env, protocol); err != nil {
				job.end.Do(func() {
					t.Errorf("rank %d: %v", rank, err)
					close(job.failed)
				})
			}
		})
	}
	members.Wait()
}

type job struct {
	mail   []chan []byte // from each rank to each
	end    sync.Once
	failed chan struct{}
}

var errPeerFailed = errors.New("a peer failed")

// A member implements engine.Group.
type member struct {
	*job
	rank, size int
}

func (m member) Rank() int                       { return m.rank }
func (m member) Size() int                       { return m.size }
func (m member) Waiting(int) error               { return m.Working() }
func (m member) Loading(load func() error) error { return load() }

func (m member) Working() error {
	select {
	case <-m.failed:
		return errPeerFailed
	default:
		return nil
	}
}

func (m member) Allgather(part []byte) ([][]byte, error) {
	return m.Alltoall(slices.Repeat([][]byte{part}, m.size))
}

func (m member) Alltoall(parts [][]byte) ([][]byte, error) {
	for peer, part := range parts {
		m.mail[m.rank*m.size+peer] <- part
	}
	received := make([][]byte, m.size)
	for peer := range received {
		select {
		case received[peer] = <-m.mail[peer*m.size+m.rank]:
		case <-m.failed:
			return nil, errPeerFailed
		}
	}
	return received, nil
}
