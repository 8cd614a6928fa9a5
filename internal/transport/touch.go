package transport

import (
	"runtime"
	"slices"

	"epbench/internal/device"
)

// Touch takes the page faults of part of a host region now, so that none falls
// inside the clock. Only the owner of fresh memory may zero it.
func Touch(group Group, region *device.Region, part Span, zero bool) error {
	if region.Kind() != device.Host {
		return nil
	}
	const page, stretch = 4 << 10, 16 << 20
	var sum byte
	for chunk := range slices.Chunk(region.Bytes()[part.Offset:][:part.Size], stretch) {
		for i := 0; i < len(chunk); i += page {
			if zero {
				chunk[i] = 0
			}
			sum += chunk[i]
		}
		sum += chunk[len(chunk)-1]
		if err := group.Working(); err != nil {
			return err
		}
	}
	runtime.KeepAlive(sum)
	return nil
}
