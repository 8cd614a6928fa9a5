package config

import (
	"fmt"
	"slices"
)

// checkMask refuses a --mask that leaves nothing to measure.
func (c Case) checkMask(ranks int) error {
	switch {
	case c.Mask == nil:
	case slices.Max(c.Mask) >= ranks:
		return fmt.Errorf("--mask names rank %d, but the last rank is %d", slices.Max(c.Mask), ranks-1)
	case len(c.Mask) == ranks:
		return fmt.Errorf("--mask leaves out every one of the %d ranks", ranks)
	}
	return nil
}
