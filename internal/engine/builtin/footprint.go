package builtin

import (
	"math"

	"epbench/internal/device"
	"epbench/internal/engine"
	"epbench/internal/transport"
	"epbench/internal/workload"
)

// Footprint estimates the bytes that a rank will hold, without drawing anything.
func Footprint(shape engine.Shape, flow engine.Flow) engine.Footprint {
	var onDevice, onHost float64
	work, rank := shape.Work, flow.Rank
	picksIn, picksStaged := flow.In, flow.Unmapped
	layout := device.NewLayout(shape.Asked.DType, work.Hidden)
	packed, wide := float64(layout.PackedStride), float64(layout.WideStride)
	tokens, topK, pool := float64(work.Tokens[rank]), float64(work.TopK), float64(work.PoolSize())
	picks, rowsIn, rowsStaged := tokens*topK, picksIn, picksStaged

	// The pool, the address tables, and the checker's copy of a routing.
	onHost = picks * (8*pool + 32)
	if shape.Asked.Protocol == string(engine.HT) {
		share, table := rowsPerPick(work), 8*topK
		rowsIn = share * picksIn
		rowsStaged = share * picksStaged
		packed += table
		onDevice = rowsIn*(transport.Slots*wide+4*topK) + 4*picks
		onHost += 8*picks + share*picks*table + rowsIn*12*topK
	} else {
		onDevice = 4 * pool * picks
	}
	onDevice += (2*tokens+picksIn)*wide + rowsIn*transport.Slots*packed + rowsStaged*(packed+transport.Slots*wide)
	return engine.Footprint{OnDevice: onDevice, OnHost: onHost}
}

// rowsPerPick is what HT sends where picks are spread evenly. Skew lowers it.
func rowsPerPick(work workload.Workload) float64 {
	ranks, picks := float64(min(work.Ranks(), work.Experts)), max(1, float64(work.TopK)*(1-work.Drop))
	return ranks * (1 - math.Pow(1-1/ranks, picks)) / picks
}
