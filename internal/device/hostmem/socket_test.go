package hostmem

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestSocketPassesOnlyLiveRegionsToThoseWithTheKey(t *testing.T) {
	if err := ServeOverSocket(); err != nil {
		t.Fatal(err)
	}
	region := mustAlloc(t, AllocShared, 1)
	region.Bytes()[0] = 7
	valid := decodeHandle(t, region).Ticket
	fd, err := receiveDescriptor(valid)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	first := make([]byte, 1)
	if _, err := unix.Pread(fd, first, 0); err != nil || first[0] != 7 {
		t.Errorf("read %v from the descriptor: %v", first, err)
	}

	wrong := valid
	wrong.Key[0]++
	if _, err := receiveDescriptor(wrong); err == nil {
		t.Error("a wrong key got a descriptor")
	}
	mustFree(t, region)
	mustAlloc(t, AllocShared, 1) // which takes the number of the descriptor
	if _, err := receiveDescriptor(valid); err == nil {
		t.Error("a freed region's key got a descriptor")
	}
}
