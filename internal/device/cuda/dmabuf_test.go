package cuda

import (
	"os"
	"syscall"
	"testing"

	"epbench/internal/device"
	"epbench/internal/testenv"
)

func TestExportCoversWholePages(t *testing.T) {
	testenv.Slow(t)
	emulate(t, "a region that starts and ends inside a page", func(t *testing.T) {
		d := open(t)
		whole, err := d.Alloc(6000, device.Network)
		must(t, err)
		part := device.NewRegion(device.GPU, whole.Addr().Add(256), 5000, nil, nil)
		descriptor, offset, err := d.ExportDMABuf(part)
		must(t, err)
		if page := int64(os.Getpagesize()); offset >= page || (int64(part.Addr())-offset)%page != 0 {
			t.Errorf("%#x is not %d bytes into a page", part.Addr(), offset)
		}
		must(t, syscall.Close(descriptor))
		must(t, whole.Free())
	})
}
