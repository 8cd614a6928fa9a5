// Package limits turns a lack of threads or of address space into one line.
//
// Go's runtime treats either as fatal and prints every stack, often before main has
// begun. With cgo it gets both from libc, so the linker routes those two calls through
// wrap.c, which ends the process first. Importing the package is what turns this on.
package limits

// #cgo LDFLAGS: -pthread -Wl,--wrap=pthread_create -Wl,--wrap=mmap
// #include "wrap.h"
import "C"

import (
	"errors"
	"fmt"
	"syscall"
)

// QuietArgument is a first argument that makes a process print nothing when it reaches
// a limit. Its parent passes the exit status to Explain instead.
const QuietArgument = C.LIMITS_QUIET_ARGUMENT

// Explain says which limit ended a child process with this exit status. It returns nothing for any other status.
func Explain(status int) string {
	var text [C.LIMITS_TEXT_SIZE]C.char
	C.limits_explain(C.int(status), &text[0])
	return C.GoString(&text[0])
}

// Annotate names the limit behind an error from fork, or from reserving addresses, if there is one.
func Annotate(err error) error {
	switch {
	case errors.Is(err, syscall.EAGAIN):
		return fmt.Errorf("%w: %s", err, Explain(C.LIMITS_NO_THREADS))
	case errors.Is(err, syscall.ENOMEM) && C.limits_has_address_limit() != 0:
		return fmt.Errorf("%w: %s", err, Explain(C.LIMITS_NO_ADDRESS_SPACE))
	}
	return err
}
