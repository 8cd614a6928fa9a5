package verbs

import (
	"cmp"
	"fmt"
	"slices"
)

// fullMember is the bit of a P_Key that lets a port talk to every other member. Two limited members cannot talk.
const fullMember = 0x8000

func isPartition(key uint16) bool { return key&^fullMember != 0 }

// PinPartition keeps an InfiniBand port to the partition at an index of its table.
// It must come before the port's queues are made.
func (p *Port) PinPartition(index int) error {
	if p.pkeys == nil {
		return nil
	}
	if index >= len(p.pkeys) || !isPartition(p.pkeys[index]) {
		return fmt.Errorf("NCCL_IB_PKEY is the index %d, where %s has no P_Key; it has %#04x", index, p.NIC.ID(), p.partitions())
	}
	key := p.pkeys[index]
	clear(p.pkeys)
	p.pkeys[index] = key
	return nil
}

// partitions are the keys that the port may use, in the order of its table.
func (p *Port) partitions() []uint16 {
	return slices.DeleteFunc(slices.Clone(p.pkeys), func(key uint16) bool { return !isPartition(key) })
}

// commonPartition returns this end's key for the partition that two ends will use. It
// prefers one where both are full members, and then the earliest in their tables. The
// two ends get the same answer, although a partition's index can differ between them.
func commonPartition(ours, theirs []uint16) (key uint16, found bool) {
	type candidate struct {
		key           uint16
		limited       bool
		place, number int
	}
	var candidates []candidate
	for i, our := range ours {
		for j, their := range theirs {
			if our&^fullMember == their&^fullMember && (our|their)&fullMember != 0 {
				candidates = append(candidates, candidate{our, our&their&fullMember == 0, i + j, int(our &^ fullMember)})
			}
		}
	}
	if slices.ContainsFunc(candidates, func(c candidate) bool { return !c.limited }) {
		candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return c.limited })
	}
	if len(candidates) == 0 {
		return 0, false
	}
	return slices.MinFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.place, b.place), cmp.Compare(a.number, b.number))
	}).key, true
}
