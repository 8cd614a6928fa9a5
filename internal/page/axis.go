package page

import (
	"math"
	"strconv"
	"strings"

	"gonum.org/v1/plot"

	"epbench/internal/figures"
)

// An axis takes its range from the lines, with some room at the ends.
type axis struct {
	label            string
	logarithmic      bool
	fromZero, hidden bool
	// ticks, if nil, are at round numbers, which spell writes.
	ticks []plot.Tick
	spell func(float64) string
}

func (a axis) apply(to *plot.Axis) {
	if a.logarithmic {
		room := math.Max(math.Pow(to.Max/to.Min, 0.04), 1.02)
		to.Min, to.Max, to.Scale = to.Min/room, to.Max*room, plot.LogScale{}
	} else {
		room := math.Max(0.05*(to.Max-to.Min), 0.01*to.Max)
		to.Min, to.Max = to.Min-room, to.Max+room
	}
	if a.fromZero {
		to.Min = 0
	}
	if a.ticks == nil && !a.hidden {
		for _, value := range a.roundValues(to.Min, to.Max) {
			a.ticks = append(a.ticks, plot.Tick{Value: value, Label: a.spell(value)})
		}
	}
	to.Tick.Marker, to.Label.Text = plot.ConstantTicks(a.ticks), a.label
	to.Color, to.Width, to.Padding = faded(grey, 0.6), 1, 0
	to.Tick.Length, to.Tick.Color = 4, faded(grey, 0.4)
	to.Tick.Label.Font.Variant, to.Tick.Label.Font.Size = "Sans", 12
	to.Label.TextStyle.Font = to.Tick.Label.Font
}

// roundValues gives up to six, each 1, 2 or 5 times a power of ten, or evenly that far apart.
func (a axis) roundValues(low, high float64) (values []float64) {
	const most = 6
	if a.logarithmic && high > 8*low {
		for _, leads := range [][]float64{{1, 2, 5}, {1, 3}, {1}} {
			values = nil
			for power := math.Floor(math.Log10(low)); power <= math.Log10(high); power++ {
				for _, lead := range leads {
					if value := lead * math.Pow(10, power); value >= low && value <= high {
						values = append(values, value)
					}
				}
			}
			if len(values) <= most {
				break
			}
		}
		return values
	}
	step := math.Pow(10, math.Floor(math.Log10((high-low)/most)))
	for _, factor := range []float64{2, 2.5, 2} {
		if (high-low)/step > most-1 {
			step *= factor
		}
	}
	// Counting in integers keeps out the floats' negative zero. No figure is under 0.
	for i := max(0, int(math.Ceil(low/step))); float64(i)*step <= high; i++ {
		values = append(values, float64(i)*step)
	}
	return values
}

// thin keeps at most so many items, evenly, and always the last.
func thin[T any](items []T, most int) (kept []T) {
	stride := max(1, (len(items)+most-1)/most)
	for i := max(0, len(items)-1) % stride; i < len(items); i += stride {
		kept = append(kept, items[i])
	}
	return kept
}

func roundNumber(x float64) string {
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', 6, 64), 64)
	return strconv.FormatFloat(x, 'f', -1, 64)
}

func roundTime(micros float64) string {
	switch {
	case micros >= 1e6:
		return roundNumber(micros/1e6) + " s"
	case micros >= 1e3:
		return roundNumber(micros/1e3) + " ms"
	}
	return roundNumber(micros) + " µs"
}

// typeset writes microseconds as "µs", where terminals get "us".
func typeset(figure string) string { return strings.Replace(figure, " us", " µs", 1) }

func spellTime(micros float64) string { return typeset(figures.Time(micros)) }
