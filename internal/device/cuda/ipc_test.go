package cuda

import (
	"encoding/hex"
	"os"
	"slices"
	"testing"

	"epbench/internal/device"
)

const (
	handleVariable = "CUDA_TEST_HANDLE"
	sharedSize     = 5000
)

// withPeer runs peer in another process, on the handle of a region of this one.
// It returns the region here, and nil there.
func withPeer(t *testing.T, peer func(handle []byte), peerEnv ...string) (*Device, *device.Region) {
	t.Helper()
	if encoded := os.Getenv(handleVariable); encoded != "" {
		handle, err := hex.DecodeString(encoded)
		must(t, err)
		peer(handle)
		return nil, nil
	}
	d := open(t)
	region := upload(t, d, randomBytes(sharedSize), device.Shared)
	rerun(t, t.Name(), append(peerEnv, handleVariable+"="+hex.EncodeToString(region.Handle()))...)
	return d, region
}

// The peer's kernel loads one half of the region and stores it over the other.
func testPeer(t *testing.T) {
	const half = sharedSize / 2
	d, region := withPeer(t, func(handle []byte) {
		d := open(t)
		view, err := d.Import(handle)
		must(t, err)
		if view.Size() != sharedSize || view.Kind() != device.GPU {
			t.Errorf("imported %d bytes of %v memory", view.Size(), view.Kind())
		}
		must(t, d.Copy([]device.Copy{{To: view.Addr().Add(half), From: view.Addr(), Size: half}}))
		must(t, view.Free())
	})
	if region != nil {
		expectBytes(t, d, region.Addr(), slices.Repeat(randomBytes(sharedSize)[:half], 2))
	}
}

func TestImport(t *testing.T) {
	// The owner is on GPU 7, and the peer on the last that it sees.
	refused := func(visible string, advice ...string) func(*testing.T) {
		return func(t *testing.T) {
			withPeer(t, func(handle []byte) {
				_, err := open(t).Import(handle)
				expectError(t, err, append(advice, "--nvlink-backend=none")...)
			}, "CUDA_VISIBLE_DEVICES="+visible)
		}
	}
	emulate(t, "HiddenGPU", refused("0", "--gpus-per-task", "--gpus-per-node", "--gpu-bind=none"))
	emulate(t, "NoPeerAccess", refused("7,0", "have no peer access"), "FAKE_GPU_FAULTS=no-peer-access")
	emulate(t, "NoIPC", refused("7,0", "cannot export"), "FAKE_GPU_FAULTS=no-ipc")
	emulate(t, "SameGPUNeedsNoPeerAccess", testPeer, "FAKE_GPU_FAULTS=no-peer-access")

	emulate(t, "OtherGPU", func(t *testing.T) {
		withPeer(t, func(handle []byte) {
			d := open(t)
			view, err := d.Import(handle)
			must(t, err)
			expectBytes(t, d, view.Addr(), randomBytes(sharedSize))
			must(t, view.Free())
		}, "CUDA_VISIBLE_DEVICES=7,0")
	})
	emulate(t, "OwnOrShortHandle", func(t *testing.T) {
		d := open(t)
		handle := alloc(t, d, 0, device.Shared).Handle()
		_, err := d.Import(handle)
		expectError(t, err, "only between processes")
		_, err = d.Import(handle[:20])
		expectError(t, err, "read a CUDA IPC handle")
	})
}
