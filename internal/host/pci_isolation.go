package host

import (
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"slices"

	"epbench/internal/infile"
)

// IOMMUMode is how the IOMMU treats a device's DMA: "identity" where it passes
// addresses through, "DMA" or "DMA-FQ" where it translates them, and "" if it is off.
func IOMMUMode(sysfs, address string) string {
	folder, ok := pciFolder(sysfs, address)
	if !ok {
		return ""
	}
	return sysfsText(folder, "iommu_group", "type")
}

// SharesSwitch says whether two devices can reach each other without the root complex.
func SharesSwitch(sysfs, a, b string) bool {
	return locatePCI(sysfs, a).nearness(locatePCI(sysfs, b)) >= pciSameSwitch
}

// RedirectingPorts returns the ports of switches above a device on which Access Control
// Services send peer-to-peer traffic up to the root complex. Only root can read that,
// and known is false where a port could not be read.
func RedirectingPorts(sysfs, address string) (ports []string, known bool) {
	folder, ok := pciFolder(sysfs, address)
	if !ok {
		return nil, false
	}
	// The chain ends in a root port, past which traffic is in the root complex anyway.
	chain := pciChain(folder)
	known = true
	for i := 1; i < len(chain)-1; i += 2 {
		redirects, readable := acsRedirects(chain[i])
		if redirects {
			ports = append(ports, filepath.Base(chain[i]))
		}
		known = known && readable
	}
	return ports, known
}

// Isolated says whether two devices are in different IOMMU groups, which any user can read. The kernel
// separates the devices of one switch only where ACS redirects their traffic.
func Isolated(sysfs, a, b string) bool {
	var groups []string
	for _, address := range []string{a, b} {
		folder, _ := pciFolder(sysfs, address)
		group, err := os.Readlink(filepath.Join(folder, "iommu_group"))
		if err != nil {
			return false
		}
		groups = append(groups, filepath.Base(group))
	}
	return len(slices.Compact(groups)) == 2
}

// acsRedirects walks the extended capabilities in a port's configuration space.
func acsRedirects(folder string) (redirects, readable bool) {
	const (
		spaceSize, firstCapability = 4096, 0x100
		acsID, controlOffset       = 0x000d, 6
		redirectBits               = 1<<2 | 1<<3 // of requests, and of completions
	)
	file, _, err := infile.Open(filepath.Join(folder, "config"), spaceSize)
	if err != nil {
		return false, false
	}
	defer file.Close()
	space := make([]byte, spaceSize)
	if n, _ := io.ReadFull(file, space); n <= firstCapability {
		return false, false
	}
	offset := firstCapability
	for range spaceSize / 4 { // the list of a device that does not answer may loop
		if offset < firstCapability || offset+controlOffset+2 > spaceSize {
			break
		}
		header := binary.LittleEndian.Uint32(space[offset:])
		if uint16(header) == acsID {
			return binary.LittleEndian.Uint16(space[offset+controlOffset:])&redirectBits != 0, true
		}
		offset = int(header>>20) &^ 3
	}
	return false, true
}
