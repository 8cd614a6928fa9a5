// Package resident is the engine whose whole step runs on the GPU: counting, placing,
// quantising, stores to peers, signals, waits and the clock.
//
// It uses the built-in engine's buffers, and so gives bit-identical results. The host only queues steps
// ahead, and acts as a proxy for the peers whose memory the GPU cannot map.
package resident

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/engine/builtin"
	"epbench/internal/threads"
	"epbench/internal/transport"
	"epbench/internal/version"
	"epbench/report"
)

// Name is the engine's value of --engine.
const Name = "resident"

// Engine implements engine.Engine. All but env and plan exist from Init until Destroy.
type Engine struct {
	builtin.Queued
	env  engine.Env
	plan *builtin.Plan

	fabric *transport.Fabric
	queue  device.Queue
	flags  transport.Window
	peers  []device.QueuePeer

	// These are for the batch that is running: its steps before the current group, and those last reported.
	steps            engine.Steps
	before, reported int
	yielder          threads.Yielder
}

var (
	_ engine.Masker            = (*Engine)(nil)
	_ engine.Participation     = (*Engine)(nil)
	_ engine.OutputLocator     = (*Engine)(nil)
	_ engine.PrequantisedInput = (*Engine)(nil)
	_ engine.TermReader        = (*Engine)(nil)
)

// Check refuses what the engine does not take. Its error completes a sentence about the engine.
func Check(shape engine.Shape) error {
	if shape.Device != config.DeviceCUDA {
		return fmt.Errorf("needs --device=cuda, and the device is %s", shape.Device)
	}
	if shape.Asked.Protocol != string(engine.LL) {
		return fmt.Errorf("does not support --protocol=%s; use --protocol=ll", shape.Asked.Protocol)
	}
	return nil
}

// Footprint adds the routings' picks, and the kernels' tables, to the built-in engine's.
func Footprint(shape engine.Shape, flow engine.Flow) engine.Footprint {
	need := builtin.Footprint(shape, flow)
	picks := float64(shape.Work.Tokens[flow.Rank]) * float64(shape.Work.TopK)
	need.OnDevice += picks * (4*float64(shape.Work.PoolSize()) + 16)
	return need
}

// Open works out the sizes of the buffers. All ranks call it together.
func Open(env engine.Env) (engine.Engine, error) {
	plan, err := builtin.NewPlan(env.Group, env.Pool)
	return &Engine{env: env, plan: plan, peers: make([]device.QueuePeer, env.Group.Size())}, err
}

// Init starts the transports, allocates and registers the buffers, and gives the GPU the routings.
func (e *Engine) Init() (err error) {
	queuer, ok := e.env.Device.(device.Queuer)
	if !ok {
		return errors.New("the device cannot run whole steps")
	}
	if e.fabric, err = e.env.OpenFabric(); err != nil {
		return err
	}
	if e.Queued, err = builtin.NewQueued(e.plan, e.env.Device, e.fabric); err != nil {
		return errors.Join(err, e.fabric.Close())
	}
	e.SetRowsPerWrite(e.env.RowsPerWrite)

	// The flags have a window of their own, which Poison leaves alone.
	zeros := make([]byte, len(e.peers)*device.FlagStride)
	window, flags, err := e.fabric.Alloc(int64(len(zeros)), e.fabric.SharedPlacement())
	if err != nil {
		return err
	}
	e.flags = window
	if err := e.env.Device.Write(flags.Addr(), zeros); err != nil {
		return err
	}
	setup := e.QueueSetup()
	setup.Flags = flags.Addr()
	setup.Graph = e.env.Asked.Graph
	// The job's own timeout comes first, since only the job can tell who is to blame.
	setup.WaitTimeout = 2*cmp.Or(e.env.Asked.Timeout, time.Minute) + time.Second
	e.queue, err = queuer.OpenQueue(&setup)
	return err
}

// Destroy undoes Init.
func (e *Engine) Destroy() error { return errors.Join(e.queue.Close(), e.fabric.Close(), e.Free()) }

// Disconnect drops all peers and their mappings.
func (e *Engine) Disconnect() error { return e.fabric.Disconnect() }

// Close has nothing to do, since Destroy frees everything.
func (e *Engine) Close() error { return nil }

// Describe implements engine.Engine.
func (e *Engine) Describe() report.Engine {
	packing := "quantising"
	if e.env.Pool.DType.Format().Prequantised {
		packing = "copying tokens that were quantised outside the clock"
	}
	return report.Engine{
		Name: Name, Version: version.Number, Clock: "gpu",
		Covers: "counting, " + packing + ", transfers, waiting and reducing, with no launch in the clock",
	}
}
