package host

import (
	"errors"
	"fmt"
	"os"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

// WhyCannotPin names what keeps this process from registering some more bytes,
// if it can tell.
func WhyCannotPin(size int64) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit); err != nil {
		limit.Cur = unix.RLIM_INFINITY
	}
	return whyCannotPin(uint64(size), limit.Cur, "/proc/self/status", "/proc/meminfo")
}

func whyCannotPin(size, limit uint64, status, meminfo string) error {
	needed := uint64(number(field(status, "VmPin")))<<10 + size
	// The kernel counts whole pages at both ends.
	if needed+2*uint64(os.Getpagesize()) > limit {
		return fmt.Errorf("the locked-memory limit is %s, and at least %s are needed; raise it with ulimit -l unlimited, "+
			"where the launcher's daemon starts", humanize.IBytes(limit), humanize.IBytes(needed))
	}
	if number(field(meminfo, "CmaFree")) > number(field(meminfo, "CmaTotal")) {
		return errors.New("the kernel cannot pin memory, and /proc/meminfo shows its fault as CmaFree above CmaTotal; try another kernel")
	}
	return nil
}
