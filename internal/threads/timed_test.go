package threads

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"
)

type node struct{ next *node }

var garbage []byte

func releasedBytes() uint64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestAPauseDuringACollectionStopsTheScavenger(t *testing.T) {
	// A long list takes long to mark, and the garbage gives the scavenger work.
	var list *node
	for range 1 << 20 {
		list = &node{list}
	}
	garbage = make([]byte, 64<<20)
	garbage = nil
	runtime.GC()
	// With no headroom, the next allocation starts a collection and returns while it runs.
	percent := debug.SetGCPercent(0)
	garbage = make([]byte, 64<<10)
	debug.SetGCPercent(percent)

	defer PauseCollector()()
	before := releasedBytes()
	time.Sleep(300 * time.Millisecond)
	if after := releasedBytes(); after > before {
		t.Errorf("the scavenger returned %d bytes during the pause", after-before)
	}
	runtime.KeepAlive(list)
}
