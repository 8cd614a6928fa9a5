package doctor

import (
	"cmp"

	"epbench/internal/host"
)

const reseat = "reseat the card and its riser, and check the slot's settings in the BIOS"

func (s *survey) readPCIe(options probeOptions) {
	for i, gpu := range s.GPUs {
		if !gpu.Integrated { // an integrated GPU's PCIe link carries no data
			s.GPUs[i].PCIe = host.PCIeLinks(options.Sysfs, gpu.PCIAddress)
			s.checkPCIe("the GPU at "+gpu.PCIAddress, gpu.PCIAddress, s.GPUs[i].PCIe, true)
		}
	}
	for i, nic := range s.NICs {
		s.NICs[i].PCIe = host.PCIeLinks(options.Sysfs, nic.PCI)
		if nic.Active() {
			s.checkPCIe(nic.Name, nic.PCI, s.NICs[i].PCIe, false)
		}
	}
	s.checkIsolation(options.Sysfs)
	malformed := host.MalformedFiles(options.Sysfs, s.gpuAddresses())
	const most = 8
	for _, file := range malformed[:min(len(malformed), most)] {
		s.addf(Warning, "sysfs", "%s; the value is treated as unknown; check the driver and how sysfs is mounted", file)
	}
	if len(malformed) > most {
		s.addf(Warning, "sysfs", "%d more files are unreadable or malformed; fix those above and run doctor again", len(malformed)-most)
	}
}

// checkPCIe compares each link with the slower of its two ends. A GPU's own link is checked only for
// width, because an idle GPU lowers the speed to save power.
func (s *survey) checkPCIe(name, address string, links []host.PCIeLink, isGPU bool) {
	for _, link := range links {
		port := cmp.Or(link.PortMax, link.DeviceMax)
		both := host.PCIeMode{Speed: min(port.Speed, link.DeviceMax.Speed), Width: min(port.Width, link.DeviceMax.Width)}
		own := link.Device == address
		low := link.Now.Width < both.Width || link.Now.Speed < both.Speed && (!own || !isGPU)
		switch {
		case low && own:
			s.addf(Warning, "pcie", "the link of %s runs at %v but is capable of %v; %s", name, link.Now, both, reseat)
		case low: // the message names only the switch, as several devices share it
			s.addf(Warning, "pcie", "the link of the switch at %s, above a GPU or NIC, runs at %v but is capable of %v; %s", link.Device, link.Now, both, reseat)
		case own && both != link.DeviceMax:
			// A card is often one PCIe generation newer than its server, but seldom meant to get half of
			// its lanes.
			severity := Info
			if both.Width < link.DeviceMax.Width {
				severity = Warning
			}
			s.addf(severity, "pcie", "%s is capable of %v, but its slot supports only %v; move it to a better slot, if there is one", name, link.DeviceMax, port)
		}
	}
}
