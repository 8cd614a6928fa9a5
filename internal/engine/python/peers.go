package python

import (
	"fmt"
	"slices"
	"time"

	"epbench/internal/engine"
	"epbench/internal/lists"
	"epbench/internal/transport"
)

// activeRanks are those that take steps together, this one among them.
func (e *Engine) activeRanks() []int {
	ranks := slices.DeleteFunc(slices.Clone(e.peers), func(peer int) bool {
		return slices.Contains(e.mask, peer) || slices.Contains(e.lost, peer)
	})
	return slices.Sorted(slices.Values(append(ranks, e.pool.Rank)))
}

// sitsOut says whether this rank is masked. No library lets a rank mask itself, so it takes no steps.
func (e *Engine) sitsOut() bool { return slices.Contains(e.mask, e.pool.Rank) }

// Mask implements engine.Masker.
func (e *Engine) Mask(ranks []int) error {
	e.mask = ranks
	if e.sitsOut() {
		ranks = e.peers
	}
	return e.do("set_masks", args{"peers": orEmpty(e.peers), "masked": orEmpty(ranks)})
}

// Masked implements engine.Masker.
func (e *Engine) Masked() (ranks []int, err error) {
	if err := e.child.do(call{method: "query_masks", result: &ranks}); err != nil {
		return nil, err
	}
	if e.sitsOut() {
		ranks = append(ranks, e.pool.Rank)
	}
	slices.Sort(ranks)
	return ranks, nil
}

// answerMasks handles a change in the ranks that the library leaves out. A library masks a peer after a
// timeout, and continues without an error. That fails the case, unless the run is elastic and the job
// agrees that the peer is lost.
func (e *Engine) answerMasks(q question) (any, error) {
	began := time.Now()
	for {
		active := e.activeRanks()
		i := slices.IndexFunc(q.Ranks, func(rank int) bool { return slices.Contains(active, rank) })
		if i < 0 {
			return nil, nil
		}
		if e.detector == nil || time.Since(began) > e.gracePeriod {
			return nil, fmt.Errorf("%s timed out waiting for rank %d and masked it, so steps went on without its rows", e.library.Name, q.Ranks[i])
		}
		if peer, ok := e.detector.NextLost(); ok {
			e.lost = append(e.lost, peer)
			continue
		}
		if err := e.env.Group.Waiting(q.Ranks[i]); err != nil {
			return nil, err
		}
		time.Sleep(time.Millisecond)
	}
}

// Survive implements engine.Elastic. The detector is asked only once the library has masked a peer,
// so the time to detect a loss is the library's own.
func (e *Engine) Survive(detector transport.FailureDetector, gracePeriod time.Duration) {
	e.detector = detector
	e.gracePeriod = gracePeriod
}

// Admit implements engine.Elastic. Each phase has a store of its own, since any rank may be gone by the next.
func (e *Engine) Admit(peers []int, _ int) error {
	if err := e.shareStore(); err != nil {
		return err
	}
	return e.connect(peers)
}

// Dismiss implements engine.Elastic.
func (e *Engine) Dismiss(peer int, _ bool) error {
	isPeer := func(rank int) bool { return rank == peer }
	e.peers = slices.DeleteFunc(e.peers, isPeer)
	e.lost = slices.DeleteFunc(e.lost, isPeer)
	return e.do("disconnect", args{"peers": []int{peer}})
}

// DieAt implements engine.Elastic.
func (e *Engine) DieAt(point engine.KillPoint, die func()) {
	e.killPoint = point
	e.die = die
}

// TookPart implements engine.Participation.
func (e *Engine) TookPart(rank int) (inDispatch, inCombine bool) {
	// A masked rank counts as absent whatever the library reports, so that an ignored mask shows as wrong data.
	if slices.Contains(e.mask, rank) {
		return false, false
	}
	return !slices.Contains(e.latest.outOfDispatch, rank), !slices.Contains(e.latest.outOfCombine, rank)
}

// sitOut notes a step in which nothing was received, and nothing added.
func (o *outcome) sitOut(ranks int) {
	o.arrivals = []engine.Arrival{}
	o.outOfDispatch = lists.Below(ranks)
	o.outOfCombine = o.outOfDispatch
}
