// Package expertmap says which expert each slot holds. A slot is a rank's room
// for one expert's weights. Slots are numbered through all ranks in order, and
// where they outnumber the experts, some experts have several copies.
package expertmap

// A Layer is the expert in each slot. It holds every expert at least once.
type Layer []int32

// Contiguous holds the experts in order, and then starts again, as SGLang does by default.
func Contiguous(experts, slots int) Layer {
	layer := make(Layer, slots)
	for slot := range layer {
		layer[slot] = int32(slot % experts)
	}
	return layer
}

// Copies counts the slots that hold each expert.
func (l Layer) Copies(experts int) []int {
	copies := make([]int, experts)
	for _, expert := range l {
		copies[expert]++
	}
	return copies
}

// A Rotation shares each expert's picks evenly among its copies, by taking them in turn.
type Rotation struct {
	next      []int32 // by expert: the slot that gets its next pick
	following []int32 // by slot: the next copy of the same expert, in a cycle
}

// NewRotation starts as if each expert had been picked skip times. Senders that
// skip different numbers do not all begin with the same copy.
func NewRotation(l Layer, experts, skip int) *Rotation {
	r := &Rotation{next: make([]int32, experts), following: make([]int32, len(l))}
	for slot, expert := range l {
		r.next[expert] = int32(slot)
	}
	for slot, expert := range l {
		r.following[r.next[expert]] = int32(slot)
		r.next[expert] = int32(slot)
	}
	for expert, copies := range l.Copies(experts) {
		for range skip % copies {
			r.Slot(int32(expert))
		}
	}
	return r
}

// Slot returns the slot that takes this pick of an expert.
func (r *Rotation) Slot(expert int32) int32 {
	slot := r.next[expert]
	r.next[expert] = r.following[slot]
	return slot
}
