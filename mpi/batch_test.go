package mpi

import (
	"bytes"
	"slices"
	"syscall"
	"testing"
	"unsafe"
)

func outsideHeap(size int) []byte {
	data, err := syscall.Mmap(-1, 0, size+1, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	must(err)
	return data[:size]
}

func address(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

func finish(b *Batch, count int) (order []int32) {
	eventually("a batch", func() bool {
		finished, err := b.Poll()
		must(err)
		order = append(order, finished...)
		return len(order) >= count
	})
	return order
}

func exchangeBatches(w *World) {
	sizes := []int{2 << 20, 0, 5, 100 << 10}
	must(w.Send(w.Rank(), []byte("control"))) // no transfer may match this

	b := w.NewBatch()
	defer b.Free()
	must(b.Start()) // an empty one is fine
	var got, want [][]byte
	var indices []int32
	for peer := range w.Size() {
		for tag, size := range sizes {
			in := outsideHeap(size + 3)
			b.Receive(peer, tag, address(in), len(in))
			got, want = append(got, in), append(want, append(pattern(peer, w.Rank(), tag, size), 0, 0, 0))
		}
		for tag, size := range slices.Backward(sizes) { // so that only tags can pair them
			out := outsideHeap(size)
			copy(out, pattern(w.Rank(), peer, tag, size))
			b.Send(peer, tag, address(out), size)
		}
	}
	for i := range 2 * len(got) {
		indices = append(indices, int32(i))
	}
	for range 2 {
		must(b.Start())
		order := finish(b, len(indices))
		slices.Sort(order)
		expect(slices.Equal(order, indices), "finished %v", order)
		for i := range got {
			expect(bytes.Equal(got[i], want[i]), "receive %d is wrong", i)
			clear(got[i])
		}
		finished, err := b.Poll()
		expect(len(finished) == 0 && err == nil, "a finished batch gave %v, %v", finished, err)
	}
	_, message := nextMessage(w)
	expect(string(message) == "control", "got %q", message)
}

func TestBatch(t *testing.T) { passEverywhere(t, 3, "batch") }

func countBatchAllocations(w *World) {
	b, data := w.NewBatch(), outsideHeap(2<<10)
	allocations := testing.AllocsPerRun(20, func() {
		b.Reset()
		b.Receive(1-w.Rank(), 0, address(data), 1<<10)
		b.Send(1-w.Rank(), 0, address(data[1<<10:]), 1<<10)
		err := b.Start()
		for left := 2; left > 0 && err == nil; {
			var finished []int32
			finished, err = b.Poll()
			left -= len(finished)
		}
		if err != nil {
			panic(err)
		}
	})
	expect(allocations == 0, "%v allocations a step", allocations)
}

func TestBatchAllocatesNothing(t *testing.T) { passEverywhere(t, 2, "batch-allocs") }

func provokeBatchErrors(w *World) {
	b, data := w.NewBatch(), outsideHeap(64)
	for want, note := range map[string]func(){
		"from task -1": func() { b.Receive(-1, 0, address(data), 1) },
		"to task 2":    func() { b.Send(2, 0, address(data), 1) },
		"tag -1":       func() { b.Receive(0, -1, address(data), 1) },
		"1 GiB":        func() { b.Send(0, 0, address(data), 1<<32) },
		"-1 bytes":     func() { b.Send(0, 0, address(data), -1) },
		"to task 1":    func() { b.Send(1, 0, 0, 1) }, // this one is MPI's to refuse
	} {
		note()
		expectError(b.Start(), want)
		b.Reset()
	}

	// The second of two receives is too small. Both are posted before the
	// sends, and finish in one poll.
	if w.Rank() == 1 {
		nextMessage(w)
		b.Send(0, 1, address(data), 8)
		b.Send(0, 2, address(data), 64)
		must(b.Start())
		finish(b, 2)
		must(w.Send(0, nil))
		return
	}
	b.Receive(1, 1, address(data), 8)
	b.Receive(1, 2, address(data[8:]), 16)
	must(b.Start())
	must(w.Send(1, nil))
	nextMessage(w)
	var err error
	eventually("an error", func() bool { _, err = b.Poll(); return err != nil })
	expectError(err, "16 bytes from task 1 with tag 2")
	expectError(err, "truncated")
	b.Free()
}

func TestBatchErrorsNameThePeer(t *testing.T) { passEverywhere(t, 2, "batch-errors") }

func resetUnfinishedBatch(w *World) {
	b, data := w.NewBatch(), outsideHeap(3)
	b.Receive(0, 0, address(data), 1)
	must(b.Start())
	expectError(b.Start(), "still under way")
	b.Reset()

	data[2] = 9
	b.Receive(0, 0, address(data[1:]), 1)
	b.Send(0, 0, address(data[2:]), 1)
	must(b.Start())
	finish(b, 2)
	expect(bytes.Equal(data, []byte{0, 9, 9}), "the abandoned receive took the data: %v", data)
}

func TestResetCancelsReceives(t *testing.T) { passEverywhere(t, 1, "batch-reset") }
