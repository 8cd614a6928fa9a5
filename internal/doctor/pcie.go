package doctor

import (
	"cmp"

	"epbench/internal/host"
)

const reseat = "reseat the card and its riser, and check the slot's settings in the BIOS"

func (s *site) readPCIe(b brief) {
	for i, gpu := range s.GPUs {
		if !gpu.Integrated { // its PCIe link is for show
			s.GPUs[i].PCIe = host.PCIeLinks(b.Sysfs, gpu.PCIAddress)
			s.judgePCIe("the GPU at "+gpu.PCIAddress, gpu.PCIAddress, s.GPUs[i].PCIe, true)
		}
	}
	for i, nic := range s.NICs {
		s.NICs[i].PCIe = host.PCIeLinks(b.Sysfs, nic.PCI)
		if nic.Active() {
			s.judgePCIe(nic.Name, nic.PCI, s.NICs[i].PCIe, false)
		}
	}
	s.judgeIsolation(b.Sysfs)
	odd := host.Oddities(b.Sysfs, s.gpuAddresses())
	const most = 8
	for _, file := range odd[:min(len(odd), most)] {
		s.find(Warning, "sysfs", "%s; it is taken as unknown, so check the driver and how sysfs is mounted", file)
	}
	if len(odd) > most {
		s.find(Warning, "sysfs", "%d more files are odd; mend those above and run doctor again", len(odd)-most)
	}
}

// judgePCIe holds each link to the lesser of its two ends. An idle GPU slows its
// own link to save power, and never narrows it.
func (s *site) judgePCIe(name, address string, links []host.PCIeLink, isGPU bool) {
	for _, link := range links {
		port := cmp.Or(link.PortMax, link.DeviceMax)
		both := host.PCIeMode{Speed: min(port.Speed, link.DeviceMax.Speed), Width: min(port.Width, link.DeviceMax.Width)}
		own := link.Device == address
		low := link.Now.Width < both.Width || link.Now.Speed < both.Speed && (!own || !isGPU)
		switch {
		case low && own:
			s.find(Warning, "pcie", "the link of %s runs at %v, and is capable of %v; %s", name, link.Now, both, reseat)
		case low: // named alone, as several devices share it
			s.find(Warning, "pcie", "the link of the switch at %s, above a GPU or NIC, runs at %v, and is capable of %v; %s", link.Device, link.Now, both, reseat)
		case own && both != link.DeviceMax:
			// A card is often a generation ahead of its server, and seldom meant for half a slot.
			severity := Info
			if both.Width < link.DeviceMax.Width {
				severity = Warning
			}
			s.find(severity, "pcie", "%s is capable of %v, and its slot of only %v; move it to a better slot, if there is one", name, link.DeviceMax, port)
		}
	}
}
