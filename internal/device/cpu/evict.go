package cpu

import (
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"epbench/internal/device/hostmem"
)

const (
	cacheLine = 64
	// assumedCacheBytes errs high: too small a sweep would pass warm for cold.
	assumedCacheBytes = 128 << 20
)

// EvictionBytes is the memory that a device holds once it has run EvictCache.
func EvictionBytes() int64 { return 2 * lastLevelCacheBytes(os.DirFS("/sys/devices/system/cpu")) }

// lastLevelCacheBytes is the largest cache of any core, since cores can differ
// and a rank may run on any of them.
func lastLevelCacheBytes(cpus fs.FS) int64 {
	paths, _ := fs.Glob(cpus, "cpu[0-9]*/cache/index[0-9]*/size") // the pattern is well formed
	var largest int64
	for _, path := range paths {
		text, err := fs.ReadFile(cpus, path)
		if err != nil {
			continue
		}
		if kib, err := strconv.ParseInt(strings.TrimSuffix(string(text), "K\n"), 10, 32); err == nil {
			largest = max(largest, kib<<10)
		}
	}
	if largest == 0 {
		return assumedCacheBytes
	}
	return largest
}

// EvictCache sweeps a buffer of EvictionBytes through the caches.
func (d *Device) EvictCache() error {
	if d.eviction == nil {
		region, err := hostmem.Alloc(EvictionBytes())
		if err != nil {
			return fmt.Errorf("evict the cache: %w", err)
		}
		// Pages that were never written all read from one page of zeros.
		for i, buffer := 0, region.Bytes(); i < len(buffer); i += os.Getpagesize() {
			buffer[i] = 1
		}
		d.eviction = region
	}
	// Reading leaves clean lines, so the next step pays for no write-backs.
	buffer := d.eviction.Bytes()
	var sum byte
	for i := 0; i < len(buffer); i += cacheLine {
		sum += buffer[i]
	}
	buffer[0] = sum // keeps the loads
	return nil
}
