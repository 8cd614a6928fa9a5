package job

import (
	"fmt"
	"slices"
	"sync"
)

// The limits on what is kept of a rank's output.
const (
	tailLines = 20
	tailWidth = 400
)

// A Tail is the end of what one rank printed.
type Tail struct {
	Rank   int
	Prefix string // "[HOST rank N] "
	Lines  []string
}

var tails struct {
	sync.Mutex
	kept []Tail
}

func keepLine(rank int, prefix string, line []byte) {
	tails.Lock()
	defer tails.Unlock()
	i := slices.IndexFunc(tails.kept, func(t Tail) bool { return t.Prefix == prefix })
	if i < 0 {
		i = len(tails.kept)
		tails.kept = append(tails.kept, Tail{Rank: rank, Prefix: prefix})
	}
	kept := &tails.kept[i]
	kept.Lines = append(kept.Lines, fmt.Sprintf("%.*s", tailWidth, line))
	kept.Lines = kept.Lines[max(0, len(kept.Lines)-tailLines):]
}

// TakeTails returns the end of what this task's ranks have printed since the last call.
func TakeTails() []Tail {
	tails.Lock()
	defer tails.Unlock()
	taken := tails.kept
	tails.kept = nil
	return taken
}
