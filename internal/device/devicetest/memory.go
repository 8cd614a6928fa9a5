package devicetest

import (
	"fmt"

	"epbench/internal/device"
)

var placements = []device.Placement{device.Private, device.Network, device.Shared, device.Staging, device.Signals}

func testAlloc(r *rig) {
	for _, place := range placements {
		for _, size := range []int{0, 1, 4097} {
			name := fmt.Sprintf("%d bytes of placement %d", size, place)
			region := r.alloc(int64(size), place)
			if region.Addr() == 0 || region.Addr()%64 != 0 || region.Size() != int64(size) {
				r.t.Errorf("%s: got %d bytes at %#x", name, region.Size(), region.Addr())
			}
			if place == device.Staging && region.Kind() != device.Host {
				r.t.Errorf("%s: is not on the host", name)
			}
			if place == device.Signals {
				r.expectBytes(name+", fresh", r.download(region), make([]byte, size))
			}
			data := r.randomBytes(size)
			r.must(r.device.Write(region.Addr(), data))
			r.expectBytes(name, r.download(region), data)
		}
	}
}

func testImport(r *rig) {
	if _, err := r.device.Import([]byte("junk")); err == nil {
		r.t.Error("imported a handle that nobody exported")
	}
	for _, place := range []device.Placement{device.Signals, device.Shared} {
		data := r.randomBytes(5000)
		owner := r.upload(data, place)
		if len(owner.Handle()) == 0 {
			r.t.Fatalf("placement %d has no handle", place)
		}
		view, err := r.device.Import(owner.Handle())
		if err != nil && owner.Kind() == device.GPU {
			r.t.Logf("a GPU may refuse to import into the process that exported: %v", err)
			continue
		}
		r.must(err)
		r.regions = append(r.regions, view)
		if view.Size() != owner.Size() || view.Kind() != owner.Kind() {
			r.t.Fatalf("exported %d bytes of %v memory, imported %d of %v", owner.Size(), owner.Kind(), view.Size(), view.Kind())
		}
		r.expectBytes("the import", r.download(view), data)

		data = r.randomBytes(len(data))
		r.must(r.device.Write(view.Addr(), data))
		r.must(view.Free())
		r.expectBytes("the owner, once the import is freed", r.download(owner), data)
	}
}

func testCopy(r *rig) {
	reachable := []device.Placement{device.Private, device.Network, device.Shared, device.Staging}
	for _, fromPlace := range reachable {
		for _, toPlace := range reachable {
			data, want := r.randomBytes(8192), poisoned(8192)
			from, to := r.upload(data, fromPlace), r.upload(want, toPlace)
			var copies []device.Copy
			var at int64
			// Aligned at first, and then not at either end.
			for i, size := range []int64{1024, 16, 0, 1, 3, 8, 15, 64, 4099} {
				source := 16 * r.random.Int64N(128)
				if i > 4 {
					source += r.random.Int64N(16)
				}
				at += 16
				copies = append(copies, device.Copy{To: to.Addr().Add(at), From: from.Addr().Add(source), Size: size})
				copy(want[at:], data[source:][:size])
				at += size
			}
			r.must(r.device.Copy(copies))
			clear(copies) // a device is done with its slices on return
			r.expectBytes(fmt.Sprintf("from placement %d to %d", fromPlace, toPlace), r.download(to), want)
			r.freeAll()
		}
	}
}

// A device may treat short tables, and few copies of whole words, differently from others.
func testCopiesWithKernels(r *rig) {
	const hidden = 8
	layout := device.NewLayout(device.FP8, hidden)
	for _, c := range []struct{ tokens, copies, size int64 }{{0, 1, 4}, {1, 32, 2048}, {1, 33, 4}, {1, 2, 5}, {2048, 2, 8}, {2049, 2, 8}} {
		data := r.randomBytes(2 * int(c.copies*c.size))
		from, to := r.upload(data, device.Staging), r.upload(poisoned(2*c.copies*c.size), device.Private)
		var copies []device.Copy
		for at := int64(0); at < from.Size(); at += c.size {
			copies = append(copies, device.Copy{To: to.Addr().Add(at), From: from.Addr().Add(at), Size: c.size})
		}
		zeros := make([]byte, c.tokens*layout.WideStride)
		wide, rows := r.upload(poisoned(c.tokens*layout.WideStride), device.Private), make([]device.Ptr, c.tokens)
		r.must(r.device.Reduce(&device.Reduce{Layout: layout, Fanout: 1, Rows: rows, Weights: wide.Addr(), Out: wide.Addr(), Copies: copies[:c.copies]}))
		r.must(r.device.Scatter(&device.Scatter{Layout: layout, Tokens: wide.Addr(), Fanout: 1, Rows: rows, Copies: copies[c.copies:]}))
		r.expectBytes(fmt.Sprintf("the copies of %+v", c), r.download(to), data)
		r.expectBytes(fmt.Sprintf("the sums of %+v", c), r.download(wide), zeros)
		r.freeAll()
	}
}

func testEmptyLaunches(r *rig) {
	layout := device.NewLayout(device.FP8, 128)
	empty := r.alloc(0, device.Private).Addr()
	r.must(r.device.Scatter(&device.Scatter{Layout: layout, Tokens: empty, Fanout: 8}))
	r.must(r.device.Reduce(&device.Reduce{Layout: layout, Fanout: 8, Weights: empty, Out: empty}))
	r.must(r.device.Copy(nil))
	r.must(r.device.Flush())
	r.must(r.device.Sync())
}

// Each kernel takes the output of the one before, with no Sync between them.
func testLaunchOrder(r *rig) {
	const hidden = 200
	layout := device.NewLayout(device.FP8, hidden)
	x := r.randomRow(hidden, 127)
	wide := r.newArena([][]uint16{x, nil, nil, nil}, layout.WideStride, 64, 0, device.Private)
	weight := r.upload(device.AsBytes([]float32{3}), device.Private)
	row := r.alloc(layout.PackedStride, device.Staging)
	for i := range 2 {
		r.must(r.device.Reduce(&device.Reduce{
			Layout: layout, Fanout: 1, Rows: []device.Ptr{wide.addr(i)}, Weights: weight.Addr(), Out: wide.addr(i + 1),
		}))
		x = weightedSum(hidden, []term{{x, 3}})
	}
	r.must(r.device.Copy([]device.Copy{{To: wide.addr(3), From: wide.addr(2), Size: layout.WideStride}}))
	r.must(r.device.Scatter(&device.Scatter{Layout: layout, Tokens: wide.addr(3), Fanout: 1, Rows: []device.Ptr{row.Addr()}}))
	r.expectBytes("the last kernel's row", r.download(row)[:hidden], pack(device.FP8, x).channels)
}
