package python

import (
	"math"

	"epbench/internal/engine"
)

// outputsAtOnce is how many of the experts' outputs go to the child in one call.
const outputsAtOnce = 256

// An outcome is what has been fetched of the latest steps' results.
type outcome struct {
	// arrivals is nil until the rows have been fetched, and room is the most that fit.
	arrivals    []engine.Arrival
	room        int64
	hasCombined bool
	// These are the ranks that the library left out of each half.
	outOfDispatch, outOfCombine []int
}

// pending is what has been written to shared memory, and not yet loaded by the child.
type pending struct {
	tokens  bool
	outputs int
}

// An arrival is a row of the area "arrivals". Its last three fields are engine.Unknown where the library does not say.
type arrival struct{ row, localExpert, source, token, weightBits int64 }

func (e *Engine) rowBytes() (channels, scales int) {
	format := e.pool.DType.Format()
	return int(format.DataBytes(e.pool.Work.Hidden)), int(format.ScalesBytes(e.pool.Work.Hidden))
}

// flush has the child load its inputs.
func (e *Engine) flush() error {
	due := e.pending
	e.pending = pending{}
	if due.tokens {
		if err := e.do("load_tokens", nil); err != nil {
			return err
		}
	}
	if due.outputs == 0 {
		return nil
	}
	return e.do("load_outputs", args{"count": due.outputs})
}

// SetToken implements engine.Buffers.
func (e *Engine) SetToken(token int, row []uint16) error {
	copy(rowOf[uint16](e.memory, "tokens", token, len(row)), row)
	e.pending.tokens = true
	return nil
}

// SetQuantised implements engine.PrequantisedInput.
func (e *Engine) SetQuantised(token int, channels, scales []byte) error {
	copy(rowOf[byte](e.memory, "tokens", token, len(channels)), channels)
	copy(rowOf[byte](e.memory, "token scales", token, len(scales)), scales)
	e.pending.tokens = true
	return nil
}

// Poison implements engine.Buffers.
func (e *Engine) Poison() error {
	e.pending.outputs = 0
	return e.do("poison", nil)
}

// Received implements engine.Buffers.
func (e *Engine) Received() ([]engine.Arrival, error) {
	if e.latest.arrivals == nil {
		if err := e.fetchArrivals(); err != nil {
			return nil, err
		}
	}
	return orEmpty(e.latest.arrivals), nil
}

func (e *Engine) fetchArrivals() error {
	var count int
	if err := e.child.do(call{method: "store_received", args: args{"room": e.latest.room}, result: &count}); err != nil {
		return err
	}
	firstExpert, experts := e.pool.Work.ExpertsOf(e.pool.Rank)
	e.latest.arrivals = make([]engine.Arrival, count)
	for i, a := range area[arrival](e.memory, "arrivals")[:count] {
		e.latest.arrivals[i] = engine.Arrival{
			Expert: firstExpert + int(a.localExpert), Source: int(a.source), Token: int(a.token), Slot: engine.Unknown,
			Weight: math.Float32frombits(uint32(a.weightBits)), HasWeight: a.weightBits != engine.Unknown,
			Row: int64(i), Place: a.row,
		}
		if a.localExpert < 0 || a.localExpert >= int64(experts) {
			e.latest.arrivals[i].Token = engine.Invalid
		}
	}
	return nil
}

// ReadRow implements engine.Buffers.
func (e *Engine) ReadRow(a engine.Arrival, channels, scales []byte) error {
	copy(channels, rowOf[byte](e.memory, "channels", int(a.Row), len(channels)))
	copy(scales, rowOf[byte](e.memory, "scales", int(a.Row), len(scales)))
	return nil
}

// Places implements engine.Buffers. The place after the library's last is for the steps that read one row further on.
func (e *Engine) Places() int64 { return e.about.OutputRows + 1 }

// SetOutput implements engine.Buffers.
func (e *Engine) SetOutput(place int64, row []uint16) error {
	area[int64](e.memory, "places")[e.pending.outputs] = place
	copy(rowOf[uint16](e.memory, "outputs", e.pending.outputs, len(row)), row)
	e.pending.outputs++
	if e.pending.outputs < outputsAtOnce {
		return nil
	}
	return e.flush()
}

// RepeatOutputs implements engine.OutputRepeater.
func (e *Engine) RepeatOutputs(period int64) error {
	if err := e.flush(); err != nil {
		return err
	}
	return e.do("repeat_outputs", args{"period": period})
}

// Combined implements engine.Buffers.
func (e *Engine) Combined(token int, into []uint16) error {
	if e.sitsOut() {
		clear(into)
		return nil
	}
	row, err := e.combinedRow(token)
	copy(into, row)
	return err
}

func (e *Engine) combinedRow(token int) ([]uint16, error) {
	if !e.latest.hasCombined {
		if err := e.do("store_combined", nil); err != nil {
			return nil, err
		}
		e.latest.hasCombined = true
	}
	return rowOf[uint16](e.memory, "combined", token, e.pool.Work.Hidden), nil
}

// CorruptRow implements engine.Buffers.
func (e *Engine) CorruptRow(a engine.Arrival) error {
	channels, _ := e.rowBytes()
	rowOf[byte](e.memory, "channels", int(a.Row), channels)[channels/2] ^= 1
	return nil
}

// CorruptCombined implements engine.Buffers. It flips the exponent's top bit, which shows under any bound.
func (e *Engine) CorruptCombined(token int) error {
	row, err := e.combinedRow(token)
	if err == nil {
		row[len(row)/2] ^= 1 << 14
	}
	return err
}

// Weighting implements engine.Arithmetic.
func (e *Engine) Weighting() engine.Weighting { return e.about.Weighting }

// Roundings implements engine.Arithmetic.
func (e *Engine) Roundings() int { return e.about.Roundings }

// SetWeights implements engine.Arithmetic.
func (e *Engine) SetWeights(routing int, weights []float32) error {
	copy(rowOf[float32](e.memory, "weights", routing, len(weights)), weights)
	return e.do("load_weights", args{"routing": routing})
}
