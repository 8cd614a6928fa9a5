package cuda

import (
	"runtime"
	"testing"
	"time"

	"epbench/internal/device"
)

func openFirst(t *testing.T) (*Device, error) {
	t.Helper()
	gpus, err := List()
	must(t, err)
	return Open(gpus[0].UUID)
}

func TestOpen(t *testing.T) {
	fails := func(parts ...string) func(*testing.T) {
		return func(t *testing.T) {
			_, err := openFirst(t)
			expectError(t, err, parts...)
		}
	}
	emulate(t, "OldGPU", fails("7.5", "--device=cpu"), "FAKE_GPU_CAPABILITY=75")
	emulate(t, "NoCompiler", fails(ErrBadDriver.Error(), "ptxjitcompiler"), "FAKE_GPU_FAULTS=no-jit")
	emulate(t, "FullGPU", fails("out of device memory"), "FAKE_GPU_MEMORY=1000")
	for _, capability := range []string{"80", "86", "89", "121"} {
		emulate(t, capability, testSyncFinishesKernels, "FAKE_GPU_CAPABILITY="+capability)
	}
}

func TestFaults(t *testing.T) {
	emulate(t, "OutOfMemory", func(t *testing.T) {
		for range 3 { // nothing may leak from one round into the next
			d := open(t)
			_, err := d.Alloc(100<<20, device.Shared)
			expectError(t, err, "allocate 100 MiB", "62 MiB of 64 MiB free")
			_, err = d.TimeCopy(40 << 20)
			expectError(t, err, "out of device memory")
			must(t, d.EvictCache())
			must(t, d.Close())
		}
	}, "FAKE_GPU_MEMORY=0x4000000")

	emulate(t, "BadInput", func(t *testing.T) {
		d := open(t)
		_, err := d.Alloc(-1, device.Private)
		expectError(t, err, "negative")
		expectError(t, d.Scatter(&device.Scatter{Fanout: 2, Rows: make([]device.Ptr, 3)}), "do not divide")
		expectError(t, d.Copy([]device.Copy{{Size: 1 << 50}}), "more than a grid holds")
	})

	emulate(t, "KernelFault", func(t *testing.T) {
		d, err := openFirst(t)
		must(t, err)
		must(t, d.Copy([]device.Copy{{To: 64, From: 128, Size: 1}}))
		expectError(t, d.Sync(), "CUDA_ERROR_ILLEGAL_ADDRESS")
		expectError(t, d.Close(), "CUDA_ERROR_ILLEGAL_ADDRESS")
	})

	emulate(t, "OtherThread", func(t *testing.T) {
		d, result := open(t), make(chan error)
		go func() { result <- d.Sync() }()
		expectError(t, <-result, "only the thread that opened")
	})

	emulate(t, "Hang", testHang, "FAKE_GPU_FAULTS=hang", "GOMAXPROCS=1")
}

func testHang(t *testing.T) {
	gpus, err := List()
	must(t, err)
	results := make(chan error)
	go func() {
		d, err := Open(gpus[0].UUID)
		if err == nil {
			err = d.Copy([]device.Copy{{Size: 1}})
		}
		results <- err
		if err == nil {
			results <- d.Sync()
		}
	}()
	must(t, <-results)
	select {
	case err := <-results:
		t.Fatalf("Sync returned %v", err)
	case <-time.After(100 * time.Millisecond):
		runtime.GC() // it must stop every goroutine that is not in C
	}
}

func TestFlush(t *testing.T) {
	succeeds := func(t *testing.T) { must(t, open(t).Flush()) }
	emulate(t, "Needed", succeeds, "FAKE_GPU_FAULTS=unordered-rdma")
	emulate(t, "NotNeeded", succeeds, "FAKE_GPU_FAULTS=failing-flush")
	emulate(t, "NotSupported", succeeds, "FAKE_GPU_FAULTS=unordered-rdma,no-gpudirect")
	emulate(t, "Fails", func(t *testing.T) { expectError(t, open(t).Flush(), "flush") }, "FAKE_GPU_FAULTS=unordered-rdma,failing-flush")
}
