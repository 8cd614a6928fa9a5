package backends_test

import (
	"fmt"
	"slices"

	"epbench/internal/device"
	"epbench/internal/transport"
)

var dataLanes = []transport.Lane{transport.DispatchLane, transport.CombineLane}

// roundChecks are about where bytes go.
var roundChecks = []check{
	{"bytes land exactly at their place", withMailbox(300_001, checkPlacement)},
	{"a dispatch may send less than there is room for", withMailbox(70_001, checkShortSends)},
	{"empty sends signal", withMailbox(64, checkEmptySends)},
	{"rounds with only some peers", withMailbox(5000, checkSomePeers)},
	{"mapped memory is the peer's own", withMailbox(5000, checkMap)},
	{"a round allocates nothing", withMailbox(70_001, checkRoundAllocations)},
}

func checkPlacement(b *mailbox) error {
	// Libraries change protocol with the size.
	for i, size := range []int64{1, 7, 64, 4097, 65_536, b.cell} {
		if err := b.exchangeExactly(b.next(dataLanes[i%2], size, size), size); err != nil {
			return err
		}
	}
	return nil
}

func checkShortSends(b *mailbox) error {
	for _, size := range []int64{b.cell - 1, 1, 0} {
		if err := b.exchangeExactly(b.next(transport.DispatchLane, size, b.cell), size); err != nil {
			return err
		}
	}
	return nil
}

func checkEmptySends(b *mailbox) error {
	for _, lane := range dataLanes {
		if err := b.exchangeExactly(b.next(lane, 0, 0), 0); err != nil {
			return err
		}
		// Empty one way and not the other, as when a rank has no tokens.
		round, size := b.next(lane, b.cell, b.cell), b.cell
		for i := range round.Sends {
			if send := &round.Sends[i]; send.Peer == 0 {
				send.From.Size, send.To.Size = 0, 0
			}
			if b.rank == 0 {
				round.Receives[i].Into.Size, size = 0, 0
			}
		}
		if err := b.exchangeExactly(round, size); err != nil {
			return err
		}
	}
	return nil
}

func checkSomePeers(b *mailbox) error {
	for i, linked := range []func(from, to int) bool{
		func(from, to int) bool { return to == (from+1)%b.ranks },
		func(from, to int) bool { return from+to == 1 },
		func(from, to int) bool { return from == b.ranks-1 && to == 0 },
		func(_, to int) bool { return to == 1 },
		func(int, int) bool { return false },
		func(int, int) bool { return true }, // pairs that sat steps out still agree
	} {
		round := b.next(transport.CombineLane, b.cell, b.cell)
		round.Sends = slices.DeleteFunc(round.Sends, func(s transport.Send) bool { return !linked(b.rank, s.Peer) })
		round.Receives = slices.DeleteFunc(round.Receives, func(r transport.Receive) bool { return !linked(r.Peer, b.rank) })
		if err := b.exchangeExactly(round, b.cell); err != nil {
			return fmt.Errorf("pattern %d: %w", i, err)
		}
	}
	return nil
}

// checkMap has each rank store to slot 0 of its mapped peers' inboxes, and load
// from their outboxes into its own slot 1.
func checkMap(b *mailbox) error {
	var mapped []int
	var copies []device.Copy
	for peer := range b.ranks {
		want := peer == b.rank || b.Paths.MapsInside() && b.NodeOf[peer] == b.NodeOf[b.rank]
		if b.fabric.Maps(peer) != want {
			return fmt.Errorf("Maps(%d) is %v", peer, !want)
		}
		if !want {
			continue
		}
		to, err := b.fabric.Map(peer, b.inCell(b.rank, 0, b.cell))
		if err != nil {
			return err
		}
		from, err := b.fabric.Map(peer, b.outCell(b.rank, b.cell))
		if err != nil {
			return err
		}
		own := b.outCell(peer, b.cell)
		if err := b.write(own, noise(b.cell, b.edition, b.rank, peer)); err != nil {
			return err
		}
		mapped, copies = append(mapped, peer), append(copies,
			device.Copy{To: to, From: b.fabric.Addr(own), Size: b.cell},
			device.Copy{To: b.fabric.Addr(b.inCell(peer, 1, b.cell)), From: from, Size: b.cell})
	}
	if err := inOrder(b.fabric.Barrier, func() error { return b.device.Copy(copies) }, b.device.Sync, b.fabric.Barrier); err != nil {
		return err
	}
	for _, peer := range mapped {
		for slot, how := range []string{"stored by", "loaded from"} {
			if err := b.expect(b.inCell(peer, uint64(slot), b.cell), noise(b.cell, b.edition, peer, b.rank), "%s rank %d", how, peer); err != nil {
				return err
			}
		}
	}
	return b.fabric.Barrier()
}

func checkRoundAllocations(b *mailbox) error {
	dispatch, combine := b.next(transport.DispatchLane, 100, 200), b.next(transport.CombineLane, b.cell, b.cell)
	return b.allocatesNothing(16, func() error {
		dispatch.Step++
		combine.Step++
		if err := b.fabric.Exchange(dispatch); err != nil {
			return err
		}
		if err := b.fabric.Exchange(combine); err != nil {
			return err
		}
		return b.fabric.Barrier()
	})
}
