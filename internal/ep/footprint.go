package ep

import (
	"math"

	"epbench/internal/device"
	"epbench/internal/transport"
	"epbench/internal/workload"
)

// Footprint estimates the bytes that a rank will hold, without drawing anything:
// in the device's memory, and on the host. It is a float because absurd shapes
// overflow. picksIn are the picks that it receives, and picksStaged those of its
// own that go to ranks whose memory it cannot map.
func Footprint(work workload.Workload, dtype device.DType, protocol Protocol, rank int, picksIn, picksStaged float64) (onDevice, onHost float64) {
	layout := device.NewLayout(dtype, work.Hidden)
	packed, wide := float64(layout.PackedStride), float64(layout.WideStride)
	tokens, topK, pool := float64(work.Tokens[rank]), float64(work.TopK), float64(work.PoolSize())
	picks, rowsIn, rowsStaged := tokens*topK, picksIn, picksStaged

	// The pool, the address tables, and the checker's copy of a routing.
	onHost = picks * (8*pool + 32)
	if protocol == HT {
		share, table := rowsPerPick(work), 8*topK
		rowsIn, rowsStaged, packed = share*picksIn, share*picksStaged, packed+table
		onDevice = rowsIn*(transport.Slots*wide+4*topK) + 4*picks
		onHost += 8*picks + share*picks*table + rowsIn*12*topK
	} else {
		onDevice = 4 * pool * picks
	}
	onDevice += (2*tokens+picksIn)*wide + rowsIn*transport.Slots*packed + rowsStaged*(packed+transport.Slots*wide)
	return onDevice, onHost
}

// rowsPerPick is what HT sends where picks are spread evenly. Skew lowers it.
func rowsPerPick(work workload.Workload) float64 {
	ranks, picks := float64(min(work.Ranks(), work.Experts)), max(1, float64(work.TopK)*(1-work.Drop))
	return ranks * (1 - math.Pow(1-1/ranks, picks)) / picks
}
