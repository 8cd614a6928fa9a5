package host

import (
	"fmt"
	"os"

	"github.com/dustin/go-humanize"
)

// WhyCannotPin names what keeps this process from registering some more bytes,
// if it can tell.
func WhyCannotPin(size int64) error {
	return whyCannotPin(uint64(size), LockLimit(), "/proc/self/status", "/proc/meminfo")
}

func whyCannotPin(size, limit uint64, status, meminfo string) error {
	needed := uint64(number(field(status, "VmPin")))<<10 + size
	// The kernel counts whole pages at both ends.
	if needed+2*uint64(os.Getpagesize()) > limit {
		return fmt.Errorf("the locked-memory limit is %s, and at least %s are needed; raise it with ulimit -l unlimited, "+
			"where the launcher's daemon starts", humanize.IBytes(limit), humanize.IBytes(needed))
	}
	return CheckCMA(meminfo)
}
