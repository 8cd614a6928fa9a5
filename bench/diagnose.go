package bench

import (
	"time"

	"epbench/internal/host"
	"epbench/internal/job"
	"epbench/report"
)

// evidence is what one rank learns, on its own clock, in the extra steps.
type evidence struct {
	Steps int
	// Waits are for each cell of peers, in microseconds.
	Waits         []float64
	Host, Kernels pace
	// Rows is what the rank received in a mean one, which may be other layers of a trace than were timed.
	Rows float64
	// Descheduled is the share of the steps' time that others had this rank's core.
	Descheduled float64
	Links       linkEvidence
}

// A pace is how long something takes, in microseconds. Noise only adds time, so
// a suspect is judged by its best, and those that it is set beside as they usually are.
type pace struct{ Best, Usual float64 }

// paceOf takes quartiles, so that no single sample decides.
func paceOf(times []time.Duration) pace {
	return pace{micros(quantile(times, 0.25)), micros(quantile(times, 0.75))}
}

// A diagnostician takes the extra steps, once nothing can disturb the timed ones.
type diagnostician struct {
	*meter
	bare      *bareTransfer
	courier   *courier
	evidence  evidence
	crowded   bool // some rank is
	halves    [halves][]laps
	writeSize [halves]int64
}

// newDiagnostician comes before the fabric connects. It returns nil if no
// diagnosis is wanted.
func (m *meter) newDiagnostician() (d *diagnostician, err error) {
	if m.Trial || m.NoDiagnosis {
		return nil, nil
	}
	d = &diagnostician{meter: m}
	if d.bare, err = m.newBareTransfer(); err != nil {
		return nil, err
	}
	d.courier, err = m.newCourier(m.probeSize())
	return d, err
}

// diagnose is called by all ranks together, masked ones included.
func (d *diagnostician) diagnose() error {
	if d == nil {
		return nil
	}
	if err := d.agreeOnSteps(); err != nil || d.sitsOut() {
		return err
	}
	defer pauseCollector()()
	d.summary.Evidence = &d.evidence
	// The courier borrows the bare transfer's lane, and must not overwrite a signal that is still unread.
	return inOrder(d.watchSteps, d.split, d.fabric.Barrier, d.probeLinks, d.fabric.Barrier)
}

// agreeOnSteps takes an eighth as many as were timed, or more if they are quick.
func (d *diagnostician) agreeOnSteps() error {
	const fewest, enough, most, allowance = 3, 9, 32, 200 * time.Millisecond
	type vote struct {
		Step    time.Duration
		Crowded bool
	}
	votes, err := allgather(d.group, vote{median(d.stepTimes()), d.seat.Crowded})
	step := time.Nanosecond
	for _, v := range votes {
		step, d.crowded = max(step, v.Step), d.crowded || v.Crowded
	}
	d.evidence.Steps = max(fewest, min(int(allowance/step), enough), min(d.Iters/8, most))
	return err
}

// fewerSamples is how often the things that are not steps are timed.
func (d *diagnostician) fewerSamples() int { return min(d.evidence.Steps, 5) }

func (d *diagnostician) timedHalves() (list []int) {
	if d.dispatches {
		list = append(list, dispatchHalf)
	}
	if d.combines {
		list = append(list, combineHalf)
	}
	return list
}

func (d *diagnostician) startTogether() error { return inOrder(d.group.Working, d.lineUp) }

func (d *diagnostician) watchSteps() error {
	ranks, watch := d.group.Size(), &d.stopwatch
	watch.queue, watch.heard = host.WatchRunQueue(), make([]bool, ranks)
	defer watch.queue.Close()
	run := [halves]func() error{d.exchange.Dispatch, d.exchange.Combine}
	waits, list := make([][]time.Duration, d.evidence.Steps), d.timedHalves()
	for step := range waits {
		waits[step] = make([]time.Duration, ranks)
		watch.waits = waits[step]
		if err := d.startTogether(); err != nil {
			return err
		}
		watch.queue.Lost()
		begin := func() { d.strike(d.Iters + step) }
		for _, half := range list {
			l, err := watch.time(d.fabric, begin, run[half])
			if err != nil {
				return err
			}
			d.halves[half], d.writeSize[half], begin = append(d.halves[half], l), watch.writeSize, func() {}
		}
		d.evidence.Rows += float64(d.exchange.RowsReceived()) / float64(len(waits))
	}
	d.noteWaits(waits)
	d.notePaces()
	return nil
}

func (d *diagnostician) noteWaits(byStep [][]time.Duration) {
	byPeer, samples := make([]float64, d.group.Size()), make([]time.Duration, len(byStep))
	for peer := range byPeer {
		for step, waits := range byStep {
			samples[step] = waits[peer]
		}
		byPeer[peer] = micros(median(samples))
	}
	d.evidence.Waits = foldWaits(byPeer)
}

// notePaces leaves out the time that other processes took.
func (d *diagnostician) notePaces() {
	var own [parts][]time.Duration
	var spent, lost time.Duration
	for part := range parts {
		own[part] = make([]time.Duration, d.evidence.Steps)
		for _, steps := range d.halves {
			for step, l := range steps {
				own[part][step] += l.spent[part] - l.lost[part]
				spent, lost = spent+l.spent[part], lost+l.lost[part]
			}
		}
	}
	d.evidence.Host, d.evidence.Kernels = paceOf(own[onHost]), paceOf(own[inKernels])
	d.evidence.Descheduled = float64(lost) / float64(max(spent, 1))
}

// split times the bare transfers, which tell transfer from waiting.
func (d *diagnostician) split() error {
	var splits [halves]*report.Split
	for _, half := range d.timedHalves() {
		bare, err := d.bare.time(half, d.fewerSamples(), d.startTogether)
		carried := bare
		if err == nil && (d.Paths.MapsInside() || d.RowsPerWrite > 0) {
			d.bare.leaveMappedToKernels(half, d.writeSize[half])
			carried, err = d.bare.time(half, d.fewerSamples(), d.startTogether)
		}
		if err != nil {
			return err
		}
		var usual [parts]time.Duration
		for part := range parts {
			var samples []time.Duration
			for _, l := range d.halves[half] {
				samples = append(samples, l.spent[part])
			}
			usual[part] = median(samples)
		}
		transfer := min(carried, usual[inTransport])
		splits[half] = &report.Split{
			Counting: micros(usual[onHost]), Kernels: micros(usual[inKernels]),
			Transfer: micros(transfer), Waiting: micros(usual[inTransport] - transfer), Bare: micros(bare),
		}
	}
	d.summary.Rank.Split = &report.Halves{Dispatch: splits[dispatchHalf], Combine: splits[combineHalf]}
	return nil
}

func allgather[T any](group *job.Rank, value T) ([]T, error) {
	encoded, err := group.Allgather(job.Encode(value))
	if err != nil {
		return nil, err
	}
	return job.DecodeEach[T](encoded)
}
