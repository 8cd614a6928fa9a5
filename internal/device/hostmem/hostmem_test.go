package hostmem

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"os"
	"os/exec"
	"strings"
	"testing"

	"epbench/internal/device"
)

var allocators = map[string]func(int64) (*device.Region, error){"Alloc": Alloc, "AllocShared": AllocShared}

func mustAlloc(t *testing.T, alloc func(int64) (*device.Region, error), size int64) *device.Region {
	t.Helper()
	region, err := alloc(size)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { mustFree(t, region) })
	return region
}

func mustImport(t *testing.T, encoded []byte) *device.Region {
	t.Helper()
	return mustAlloc(t, func(int64) (*device.Region, error) { return Import(encoded) }, 0)
}

func mustFree(t *testing.T, region *device.Region) {
	t.Helper()
	if err := region.Free(); err != nil {
		t.Error(err)
	}
}

func decodeHandle(t *testing.T, region *device.Region) (h handle) {
	t.Helper()
	if _, err := binary.Decode(region.Handle(), binary.LittleEndian, &h); err != nil {
		t.Fatal(err)
	}
	return h
}

func TestRegionsAreAlignedZeroedAndWritable(t *testing.T) {
	for name, alloc := range allocators {
		for _, size := range []int64{0, 1, 4097, hugePage + 1} {
			region := mustAlloc(t, alloc, size)
			if region.Addr() == 0 || region.Addr()%hugePage != 0 || region.Size() != size || region.Kind() != device.Host {
				t.Errorf("%s(%d): %d bytes of %v memory at %#x", name, size, region.Size(), region.Kind(), region.Addr())
			}
			if !bytes.Equal(region.Bytes(), make([]byte, size)) {
				t.Errorf("%s(%d) is not zeroed", name, size)
			}
			clear(region.Bytes())
			if shared := name == "AllocShared"; (region.Handle() != nil) != shared {
				t.Errorf("%s(%d) has handle %x", name, size, region.Handle())
			}
		}
	}
}

func TestAnotherProcessSharesTheMemory(t *testing.T) {
	const variable = "HOSTMEM_TEST_HANDLE"
	if text := os.Getenv(variable); text != "" {
		encoded, err := hex.DecodeString(text)
		if err != nil {
			t.Fatal(err)
		}
		shared := mustImport(t, encoded).Bytes()
		copy(shared, bytes.ToUpper(shared))
		return
	}
	region := mustAlloc(t, AllocShared, 5)
	copy(region.Bytes(), "hello")
	peer := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	peer.Env = append(os.Environ(), variable+"="+hex.EncodeToString(region.Handle()))
	if output, err := peer.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if got := string(region.Bytes()); got != "HELLO" {
		t.Errorf("the peer left %q", got)
	}
}

func TestAnImportOutlivesItsOwner(t *testing.T) {
	const size = 5 << 30 // past 32 bits, and never touched but for a page
	owner := mustAlloc(t, AllocShared, size)
	view := mustImport(t, owner.Handle())
	owner.Bytes()[size-1] = 7
	mustFree(t, owner)
	if view.Size() != size || view.Bytes()[size-1] != 7 {
		t.Errorf("the import of %d bytes lost its contents", view.Size())
	}
}

func TestBadHandlesAreRefused(t *testing.T) {
	live, freed := mustAlloc(t, AllocShared, 1), mustAlloc(t, AllocShared, 1)
	mustFree(t, freed)
	// As if the descriptor's number had been given to another file.
	h := decodeHandle(t, live)
	h.Inode++
	h.Ticket = ticket{}
	reused, err := binary.Append(nil, binary.LittleEndian, h)
	if err != nil {
		t.Fatal(err)
	}
	for name, encoded := range map[string][]byte{"empty": nil, "short": live.Handle()[:9], "freed": freed.Handle(), "reused": reused} {
		if _, err := Import(encoded); err == nil {
			t.Errorf("imported a handle that is %s", name)
		}
	}
}

func TestNothingLeaks(t *testing.T) {
	held := func() (descriptors, mappings int) {
		entries, err := os.ReadDir("/proc/self/fd")
		if err != nil {
			t.Fatal(err)
		}
		maps, err := os.ReadFile("/proc/self/maps")
		if err != nil {
			t.Fatal(err)
		}
		return len(entries), strings.Count(string(maps), "memfd:epbench")
	}
	held() // the first file that Go opens starts its poller
	descriptors, mappings := held()

	owner := mustAlloc(t, AllocShared, 1)
	mustFree(t, mustImport(t, owner.Handle()))
	mustFree(t, owner)
	for name, alloc := range allocators {
		if _, err := alloc(1 << 60); err == nil || !strings.Contains(err.Error(), "1.0 EiB") {
			t.Errorf("%s of more than the address space: %v", name, err)
		}
	}

	if nowDescriptors, nowMappings := held(); nowDescriptors != descriptors || nowMappings != mappings {
		t.Errorf("leaked %d descriptors and %d mappings", nowDescriptors-descriptors, nowMappings-mappings)
	}
}
