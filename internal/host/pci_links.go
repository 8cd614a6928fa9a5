package host

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

// A PCIeMode is how a link runs, or can. It is zero if unknown.
type PCIeMode struct {
	Speed float64 `json:"gt_per_s"`
	Width int     `json:"width"`
}

func (m PCIeMode) String() string { return fmt.Sprintf("%g GT/s x%d", m.Speed, m.Width) }

// A PCIeLink joins a device, or a switch, to the port above it.
type PCIeLink struct {
	Device    string   `json:"device"`
	Now       PCIeMode `json:"now"`
	DeviceMax PCIeMode `json:"device_max"`
	PortMax   PCIeMode `json:"port_max,omitzero"`
}

// PCIeLinks returns a device's own link, and then each above it. Those that tell
// nothing, as a virtual function's, are left out.
func PCIeLinks(sysfs, address string) (links []PCIeLink) {
	folder, ok := pciFolder(sysfs, address)
	if !ok {
		return nil
	}
	// A switch shows as two bridges, with no link between them.
	for chain, i := pciChain(folder), 0; i < len(chain); i += 2 {
		link := PCIeLink{Device: filepath.Base(chain[i]), Now: readMode(chain[i], "current"), DeviceMax: readMode(chain[i], "max")}
		if i+1 < len(chain) {
			link.PortMax = readMode(chain[i+1], "max")
		}
		// A hypervisor's bridge may claim less than it carries.
		if link.PortMax.Speed < link.Now.Speed || link.PortMax.Width < link.Now.Width {
			link.PortMax = PCIeMode{}
		}
		if link.Now.Width > 0 && link.DeviceMax.Width > 0 {
			links = append(links, link)
		}
	}
	return links
}

// pciChain returns the folder of a PCI device, and then of each bridge above it.
func pciChain(link string) (folders []string) {
	folder, err := filepath.EvalSymlinks(link)
	for ; err == nil && pciAddressPattern.MatchString(filepath.Base(folder)); folder = filepath.Dir(folder) {
		folders = append(folders, folder)
	}
	return folders
}

func readMode(folder, which string) PCIeMode {
	const widest = 32 // a device that does not answer reads as all ones
	text := sysfsText(folder, which+"_link_speed")
	digits, _, _ := strings.Cut(text, " ") // "32.0 GT/s PCIe"
	speed, err := strconv.ParseFloat(digits, 64)
	width := number(sysfsText(folder, which+"_link_width"))
	if err != nil || !speedValue.MatchString(text) || width < 1 || width > widest {
		return PCIeMode{}
	}
	return PCIeMode{speed, int(width)}
}
