// Package builtin is epbench's own engine. The host drives each half of a step, through
// a Device and a Fabric, so one implementation serves every device and transport.
package builtin

import (
	"errors"
	"time"

	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/transport"
	"epbench/internal/version"
	"epbench/report"
)

// Engine gives an Exchange its life cycle. The Exchange exists from Init until Destroy.
type Engine struct {
	*Exchange
	env  engine.Env
	plan *Plan
	loop engine.HostLoop
}

var (
	_ engine.Masker            = (*Engine)(nil)
	_ engine.Elastic           = (*Engine)(nil)
	_ engine.Diagnosable       = (*Engine)(nil)
	_ engine.Participation     = (*Engine)(nil)
	_ engine.OutputLocator     = (*Engine)(nil)
	_ engine.PrequantisedInput = (*Engine)(nil)
	_ engine.TermReader        = (*Engine)(nil)
)

// Open works out the sizes of the buffers. All ranks call it together, unless the run is elastic.
func Open(env engine.Env) (_ engine.Engine, err error) {
	e := &Engine{env: env}
	if env.Elastic {
		e.plan, err = NewElasticPlan(env.Group, env.Pool, env.Rejoins)
	} else {
		e.plan, err = NewPlan(env.Group, env.Pool)
	}
	return e, err
}

// Init starts the transports, and allocates and registers the buffers.
func (e *Engine) Init() error {
	fabric, err := e.env.OpenFabric()
	if err != nil {
		return err
	}
	// Staging on a GPU that shares the host's memory would only copy within that memory.
	e.plan.pinned = e.env.GPU.Integrated && fabric.Stages()
	if e.Exchange, err = New(e.plan, e.env.Device, fabric); err != nil {
		return errors.Join(err, fabric.Close())
	}
	e.SetRowsPerWrite(e.env.RowsPerWrite)
	e.loop = engine.HostLoop{Halves: e.Exchange, Device: e.env.Device}
	return nil
}

// Destroy undoes Init.
func (e *Engine) Destroy() error { return errors.Join(e.fabric.Close(), e.Free()) }

// Disconnect drops all peers and their mappings.
func (e *Engine) Disconnect() error { return e.fabric.Disconnect() }

// Run implements engine.Engine.
func (e *Engine) Run(steps engine.Steps, times *engine.Times) error { return e.loop.Run(steps, times) }

// Close has nothing to do, since Destroy frees everything.
func (e *Engine) Close() error { return nil }

// Describe implements engine.Engine.
func (e *Engine) Describe() report.Engine {
	covers := "counting, quantising, transfers, waiting and reducing, until the device is idle"
	if e.env.Pool.DType.Format().Prequantised {
		covers = "counting, copying tokens that were quantised outside the clock, transfers, waiting and reducing, " +
			"until the device is idle"
	}
	return report.Engine{Name: "builtin", Version: version.Number, Clock: "host", Covers: covers}
}

// Fabric implements engine.Diagnosable.
func (e *Engine) Fabric() *transport.Fabric { return e.fabric }

// UseDevice implements engine.Diagnosable.
func (e *Engine) UseDevice(dev device.Device) { e.device = dev }

// Survive implements engine.Elastic.
func (e *Engine) Survive(detector transport.FailureDetector, gracePeriod time.Duration) {
	e.fabric.Survive(detector, gracePeriod)
}

// DieAt implements engine.Elastic.
func (e *Engine) DieAt(point engine.KillPoint, die func()) {
	e.fabric.Observer = &killObserver{point, die}
}

// A killObserver watches the fabric's rounds for a kill point.
type killObserver struct {
	point engine.KillPoint
	die   func()
}

func (k *killObserver) Starting(round *transport.Round) {
	if round.Lane == transport.DispatchLane && k.point == engine.BeforeDispatchSignal ||
		round.Lane == transport.CombineLane && k.point == engine.BeforeCombineSignal {
		k.die()
	}
}

func (k *killObserver) Polled(round *transport.Round, _ bool) {
	if round.Lane == transport.DispatchLane && k.point == engine.AfterDispatchSignal {
		k.die()
	}
}
