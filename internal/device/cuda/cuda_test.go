package cuda

import (
	"fmt"
	"testing"
	"time"

	"epbench/internal/device"
	"epbench/internal/device/devicetest"
	"epbench/internal/testenv"
)

// deviceTests hold on any driver.
var deviceTests = []struct {
	name string
	run  func(*testing.T)
}{
	{"Conformance", testConformance},
	{"QueuedTables", testQueuedTables},
	{"CopyAlignments", testCopyAlignments},
	{"FarOffsets", testFarOffsets},
	{"MillionTokens", testMillionTokens},
	{"NaNSurvivesReduce", testNaNSurvivesReduce},
	{"PaddingStaysOutOfScales", testPaddingStaysOutOfScales},
	{"SyncFinishesKernels", testSyncFinishesKernels},
	{"NoAllocations", testNoAllocations},
	{"Timing", testTiming},
	{"Peer", testPeer},
	{"QueueWaitsAreBounded", testQueueWaitsAreBounded},
	{"QueueWaitsCanBeAborted", testQueueWaitsCanBeAborted},
	{"QueueDistrustsCounts", testQueueDistrustsCounts},
}

func TestEmulated(t *testing.T) {
	testenv.Slow(t)
	for _, test := range deviceTests {
		emulate(t, test.name, test.run)
	}
}

func TestRealGPU(t *testing.T) {
	skipWithoutGPU(t)
	if open(t); Emulated() {
		t.Skip("no real GPU: the driver is the stand-in")
	}
	for _, test := range deviceTests {
		t.Run(test.name, test.run)
	}
}

func skipWithoutGPU(t testing.TB) {
	t.Helper()
	gpus, err := List()
	if err == nil {
		_, err = ptxFor(gpus[len(gpus)-1].Capability)
	}
	if err != nil {
		t.Skipf("no usable GPU: %v", err)
	}
}

func testConformance(t *testing.T) {
	devicetest.Run(t, func(t *testing.T) device.Device { return open(t) })
}

func testSyncFinishesKernels(t *testing.T) {
	d := open(t)
	from, to := upload(t, d, []byte{7}, device.Private), upload(t, d, []byte{0}, device.Staging)
	must(t, d.Copy([]device.Copy{{To: to.Addr(), From: from.Addr(), Size: 1}}))
	must(t, d.Sync())
	if to.Bytes()[0] != 7 {
		t.Error("the host does not see a kernel's store after Sync")
	}
}

func testNoAllocations(t *testing.T) {
	d := open(t)
	scatter, reduce := newStep(t, d, 4, 200, 2)
	copies := []device.Copy{{To: reduce.Out, From: scatter.Tokens, Size: 100}}
	for _, timed := range []bool{false, true} {
		d.TimeKernels(timed)
		allocations := testing.AllocsPerRun(20, func() {
			for _, err := range [...]error{d.Scatter(scatter), d.Copy(copies), d.Flush(), d.Reduce(reduce), d.Sync()} {
				if err != nil {
					t.Fatal(err)
				}
			}
		})
		if allocations != 0 {
			t.Errorf("a step allocates %v times with timing %v", allocations, timed)
		}
	}
}

func testTiming(t *testing.T) {
	d := open(t)
	scatter, reduce := newStep(t, d, 16, 1024, 2)
	expectTimed := func(wantScatter, wantReduce bool) {
		t.Helper()
		scatterTime, reduceTime, err := d.KernelTimes()
		must(t, err)
		if (scatterTime > 0) != wantScatter || (reduceTime > 0) != wantReduce {
			t.Fatalf("got %v and %v; want them timed: %v and %v", scatterTime, reduceTime, wantScatter, wantReduce)
		}
	}
	must(t, d.Scatter(scatter))
	expectTimed(false, false)
	d.TimeKernels(true)
	must(t, d.Scatter(scatter))
	expectTimed(true, false)
	must(t, d.EvictCache())
	must(t, d.Reduce(reduce))
	expectTimed(true, true)
	scatter.Rows = nil
	must(t, d.Scatter(scatter))
	expectTimed(false, true)

	if took, err := d.TimeCopy(1 << 20); err != nil || took <= 0 {
		t.Errorf("a copy took %v: %v", took, err)
	}
	if took, err := d.TimeCopy(0); err != nil || took != 0 {
		t.Errorf("an empty copy took %v: %v", took, err)
	}
}

// BenchmarkStep reports each kernel's bandwidth as a share of a copy's. It runs
// on whichever driver the environment selects.
func BenchmarkStep(b *testing.B) {
	skipWithoutGPU(b)
	for _, shape := range []struct{ tokens, hidden, fanout int }{{1, 7168, 8}, {128, 7168, 8}, {512, 4096, 2}, {4096, 7168, 8}} {
		b.Run(fmt.Sprintf("%dx%dx%d", shape.tokens, shape.hidden, shape.fanout), func(b *testing.B) {
			d := open(b)
			scatter, reduce := newStep(b, d, shape.tokens, shape.hidden, shape.fanout)
			d.TimeKernels(true)
			for b.Loop() {
				must(b, d.Scatter(scatter))
				must(b, d.Reduce(reduce))
				must(b, d.Sync())
			}
			report := func(kernel string, took time.Duration, rowSize int64) {
				traffic := int64(shape.tokens) * (scatter.Layout.WideStride + int64(shape.fanout)*rowSize)
				copyTime, err := d.TimeCopy(traffic / 2)
				must(b, err)
				b.ReportMetric(float64(took)/float64(time.Microsecond), kernel+"-µs")
				b.ReportMetric(100*float64(copyTime)/float64(took), kernel+"-%-of-copy")
			}
			scatterTime, reduceTime, err := d.KernelTimes()
			must(b, err)
			report("scatter", scatterTime, scatter.Layout.PackedStride)
			report("reduce", reduceTime, scatter.Layout.WideStride)
		})
	}
}
