package cpu

import (
	"os"
	"testing"
	"testing/fstest"
)

func TestLastLevelCacheBytes(t *testing.T) {
	for name, test := range map[string]struct {
		sizes map[string]string
		want  int64
	}{
		"no sysfs":      {nil, assumedCacheBytes},
		"unreadable":    {map[string]string{"cpu0/cache/index3": "big\n"}, assumedCacheBytes},
		"three levels":  {map[string]string{"cpu0/cache/index0": "32K\n", "cpu0/cache/index3": "32768K\n"}, 32 << 20},
		"unequal cores": {map[string]string{"cpu0/cache/index3": "8192K\n", "cpu15/cache/index3": "16384K\n"}, 16 << 20},
	} {
		cpus := fstest.MapFS{}
		for dir, size := range test.sizes {
			cpus[dir+"/size"] = &fstest.MapFile{Data: []byte(size)}
		}
		if got := lastLevelCacheBytes(cpus); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestEvictionBufferIsLazyBackedAndFreed(t *testing.T) {
	d := openWith(t, "")
	if d.eviction != nil {
		t.Fatal("Open allocated the buffer")
	}
	if err := d.EvictCache(); err != nil {
		t.Fatal(err)
	}
	first := d.eviction
	if first.Size() != EvictionBytes() {
		t.Errorf("holds %d bytes, but announced %d", first.Size(), EvictionBytes())
	}
	for at := os.Getpagesize(); at < len(first.Bytes()); at += os.Getpagesize() {
		if first.Bytes()[at] == 0 {
			t.Fatalf("the page at %d was never written", at)
		}
	}
	if err := d.EvictCache(); err != nil || d.eviction != first {
		t.Errorf("a second sweep did not reuse the buffer: %v", err)
	}
	if err := d.Close(); err != nil || d.eviction != nil {
		t.Errorf("Close kept the buffer: %v", err)
	}
}
