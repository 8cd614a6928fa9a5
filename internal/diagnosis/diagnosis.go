// Package diagnosis says where the time of a step goes, and which rank or link holds
// the others up. Each rank gathers evidence in extra steps that follow the timed ones,
// and task 0 compares the ranks' evidence. No two clocks are ever compared.
package diagnosis

import (
	"time"

	"epbench/internal/clock"
	"epbench/internal/config"
	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/host"
	"epbench/internal/inject"
	"epbench/internal/job"
	"epbench/internal/pairs"
	"epbench/internal/placement"
	"epbench/internal/quantile"
	"epbench/internal/threads"
	"epbench/internal/transport"
	"epbench/report"
)

// Evidence is what one rank learns, on its own clock, in the extra steps.
type Evidence struct {
	Steps int
	// Waits are for each cell of peers, in microseconds.
	Waits         []float64
	Host, Kernels quartiles
	// Rows is what the rank received in a mean extra step. With a trace, those steps
	// may replay other layers than the timed ones did.
	Rows float64
	// Descheduled is the share of the steps' time that others had this rank's core.
	Descheduled float64
	Links       linkEvidence
}

// quartiles are the lower and the upper quartile of some times, in microseconds. Noise only
// adds time, so a suspect's Best is compared with the others' Usual. One slow sample blames nobody.
type quartiles struct{ Best, Usual float64 }

func quartilesOf(times []time.Duration) quartiles {
	return quartiles{clock.Micros(quantile.Of(times, 0.25)), clock.Micros(quantile.Of(times, 0.75))}
}

// A Rank is the rank that is diagnosed, and the halves of a step that its mode times.
type Rank struct {
	Assignment        *placement.Assignment
	Group             *job.Rank
	Engine            engine.Diagnosable
	Device            device.Device
	Pool              *engine.Pool
	Fault             *inject.Injector
	Dispatch, Combine bool
}

// A Diagnostician takes one rank's extra steps.
type Diagnostician struct {
	rank   Rank
	asked  *config.Case
	group  *job.Rank
	fabric *transport.Fabric
	bare   *bareTransfer
	link   *pairs.PingPong

	evidence  Evidence
	crowded   bool // some rank is
	timed     []int
	laps      [halves][]laps
	writeSize [halves]int64
}

// New allocates buffers, and so comes before the engine connects. All ranks call it together.
func New(rank Rank) (d *Diagnostician, err error) {
	d = &Diagnostician{rank: rank, asked: &rank.Assignment.Asked, group: rank.Group, fabric: rank.Engine.Fabric()}
	if rank.Dispatch {
		d.timed = append(d.timed, dispatchHalf)
	}
	if rank.Combine {
		d.timed = append(d.timed, combineHalf)
	}
	if d.bare, err = d.newBareTransfer(); err != nil {
		return nil, err
	}
	d.link, err = pairs.NewPingPong(d.group, d.fabric, d.probeSize())
	return d, err
}

// Run takes the extra steps, from a routing on. All ranks call it together, masked ones
// included; those get no evidence. Step is this rank's median timed step.
func (d *Diagnostician) Run(step time.Duration, routing int) (*Evidence, *report.Halves, error) {
	if err := d.agreeOnSteps(step); err != nil || d.rank.Assignment.Masked() {
		return nil, nil, err
	}
	defer threads.PauseCollector()()
	if err := d.watchSteps(routing); err != nil {
		return nil, nil, err
	}
	split, err := d.split()
	if err != nil {
		return nil, nil, err
	}
	// The probes borrow the bare transfer's lane, and must not overwrite a signal that is still unread.
	if err := d.fabric.Barrier(); err != nil {
		return nil, nil, err
	}
	if err := d.probeLinks(); err != nil {
		return nil, nil, err
	}
	return &d.evidence, split, d.fabric.Barrier()
}

// agreeOnSteps takes an eighth as many steps as were timed, or more if they are quick.
func (d *Diagnostician) agreeOnSteps(ownStep time.Duration) error {
	const fewest, enough, most, allowance = 3, 9, 32, 200 * time.Millisecond
	type vote struct {
		Step    time.Duration
		Crowded bool
	}
	votes, err := transport.Allgather(d.group, vote{ownStep, d.rank.Assignment.Rank.Crowded})
	step := time.Nanosecond
	for _, v := range votes {
		step = max(step, v.Step)
		d.crowded = d.crowded || v.Crowded
	}
	d.evidence.Steps = max(fewest, min(int(allowance/step), enough), min(d.asked.Iters/8, most))
	return err
}

// fewerSamples is how often the things that are not steps are timed.
func (d *Diagnostician) fewerSamples() int { return min(d.evidence.Steps, 5) }

func (d *Diagnostician) startTogether() error {
	if err := d.group.Working(); err != nil {
		return err
	}
	return engine.LineUp(d.rank.Engine, d.rank.Device, d.asked.Cache == config.CacheCold)
}

// watchSteps takes steps with a stopwatch between the engine and its device and fabric.
func (d *Diagnostician) watchSteps(routing int) error {
	ranks, eng := d.group.Size(), d.rank.Engine
	watch := &stopwatch{Device: d.rank.Device, queue: host.WatchRunQueue(), heard: make([]bool, ranks)}
	defer watch.queue.Close()
	eng.UseDevice(watch)
	defer eng.UseDevice(d.rank.Device)
	waits := make([][]time.Duration, d.evidence.Steps)
	for step := range waits {
		waits[step] = make([]time.Duration, ranks)
		watch.waits = waits[step]
		if err := d.startTogether(); err != nil {
			return err
		}
		watch.queue.Lost()
		for _, half := range d.timed {
			l, err := watch.time(d.fabric, func() error {
				if half == d.timed[0] {
					d.rank.Fault.BeginStep(d.asked.Iters + step)
				}
				if half == dispatchHalf {
					return eng.Dispatch((routing + step) % len(d.rank.Pool.Routings))
				}
				return eng.Combine()
			})
			if err != nil {
				return err
			}
			d.laps[half] = append(d.laps[half], l)
			d.writeSize[half] = watch.writeSize
		}
		rows, err := eng.RowsReceived()
		if err != nil {
			return err
		}
		d.evidence.Rows += float64(rows) / float64(len(waits))
	}
	d.noteWaits(waits)
	d.noteOwnWork()
	return nil
}

func (d *Diagnostician) noteWaits(byStep [][]time.Duration) {
	byPeer := make([]float64, d.group.Size())
	samples := make([]time.Duration, len(byStep))
	for peer := range byPeer {
		for step, waits := range byStep {
			samples[step] = waits[peer]
		}
		byPeer[peer] = clock.Micros(quantile.Median(samples))
	}
	d.evidence.Waits = foldWaits(byPeer)
}

// noteOwnWork gives the host's and the kernels' times, less what other processes took of them.
func (d *Diagnostician) noteOwnWork() {
	var own [parts][]time.Duration
	var spent, lost time.Duration
	for part := range parts {
		own[part] = make([]time.Duration, d.evidence.Steps)
		for _, steps := range d.laps {
			for step, l := range steps {
				own[part][step] += l.spent[part] - l.lost[part]
				spent += l.spent[part]
				lost += l.lost[part]
			}
		}
	}
	d.evidence.Host = quartilesOf(own[onHost])
	d.evidence.Kernels = quartilesOf(own[inKernels])
	d.evidence.Descheduled = float64(lost) / float64(max(spent, 1))
}

// split times the bare transfers, which tell the time of transfer from that of waiting.
func (d *Diagnostician) split() (*report.Halves, error) {
	resolved := &d.rank.Assignment.Resolved
	var splits [halves]*report.Split
	for _, half := range d.timed {
		bare, err := d.bare.time(half, d.fewerSamples(), d.startTogether)
		carried := bare
		if err == nil && (resolved.Paths.MapsInside() || resolved.RowsPerWrite > 0) {
			d.bare.leaveMappedToKernels(half, d.writeSize[half])
			carried, err = d.bare.time(half, d.fewerSamples(), d.startTogether)
		}
		if err != nil {
			return nil, err
		}
		var usual [parts]time.Duration
		for part := range parts {
			var samples []time.Duration
			for _, l := range d.laps[half] {
				samples = append(samples, l.spent[part])
			}
			usual[part] = quantile.Median(samples)
		}
		transfer := min(carried, usual[inTransport])
		splits[half] = &report.Split{
			Counting: clock.Micros(usual[onHost]), Kernels: clock.Micros(usual[inKernels]),
			Transfer: clock.Micros(transfer), Waiting: clock.Micros(usual[inTransport] - transfer), Bare: clock.Micros(bare),
		}
	}
	return &report.Halves{Dispatch: splits[dispatchHalf], Combine: splits[combineHalf]}, nil
}
