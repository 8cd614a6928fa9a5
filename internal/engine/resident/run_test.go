package resident

import (
	"slices"
	"testing"

	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/engine/builtin"
	"epbench/internal/inject"
	"epbench/internal/workload"
)

// A promptQueue has always rung already, as a real GPU may have. The stand-in driver
// never has, since its kernels run only while the host polls.
type promptQueue struct{ device.Queue }

func (promptQueue) Submit(device.StepGroup) error         { return nil }
func (promptQueue) Rung(int, device.Phase) bool           { return true }
func (promptQueue) OpenGate(int, device.Phase)            {}
func (promptQueue) Rows() (sent, received []uint32)       { return nil, nil }
func (promptQueue) Poll() (device.QueueStatus, error)     { return device.QueueStatus{Idle: true}, nil }
func (promptQueue) Results() ([]device.StepResult, error) { return nil, nil }

// A rank that kept silent through a whole group of delayed steps would be taken for hung.
func TestProgressIsReportedWithoutPolling(t *testing.T) {
	var reports []int
	e := &Engine{
		Queued: builtin.Queued{Exchange: new(builtin.Exchange)},
		env:    engine.Env{Pool: &engine.Pool{Routings: make([]workload.Routing, 1)}},
		queue:  promptQueue{},
		steps: engine.Steps{
			Fault: inject.For(config.Case{Inject: config.Injections{{Kind: config.Delay}}}, 0),
			Progress: func(finished int) bool {
				reports = append(reports, finished)
				return true
			},
		},
	}
	if err := e.runGroup(4, nil); err != nil {
		t.Fatal(err)
	}
	if want := []int{1, 2, 3}; !slices.Equal(reports, want) {
		t.Errorf("reported %v, want %v", reports, want)
	}
}
