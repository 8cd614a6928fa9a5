package host

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A NIC is one port of an RDMA device. What sysfs does not say is left empty.
type NIC struct {
	Name      string  `json:"name"`
	PCI       string  `json:"pci_address,omitempty"` // a software device has none
	Driver    string  `json:"driver,omitempty"`
	Port      int     `json:"port,omitempty"`       // from 1
	State     string  `json:"state,omitempty"`      // "ACTIVE", "DOWN", "INIT" and so on
	LinkLayer string  `json:"link_layer,omitempty"` // "InfiniBand", "Ethernet", or for EFA "Unknown"
	Rate      float64 `json:"rate_gbit_per_s,omitempty"`
	Netdev    string  `json:"netdev,omitempty"`
	NUMA      int     `json:"numa_node"` // -1 if unknown
	// BondMembers counts the links of a bond that carry its traffic, and Rate is their sum.
	BondMembers int `json:"bond_members,omitempty"`
	// PhysicalFunction is the PCI address of the device that a virtual function is part of.
	PhysicalFunction string `json:"physical_function,omitempty"`
}

// Inaccessible is the State of a port whose device this process may not open, though
// it may open others. A container sees all of its host's devices in sysfs.
const Inaccessible = "INACCESSIBLE"

// Active reports whether the port can carry traffic.
func (n NIC) Active() bool { return n.State == "ACTIVE" }

// ActivePorts returns the ports that can carry traffic.
func ActivePorts(nics []NIC) []NIC {
	return slices.DeleteFunc(slices.Clone(nics), func(n NIC) bool { return !n.Active() })
}

// Software reports whether the kernel emulates the device, as it does for soft-RoCE.
func (n NIC) Software() bool { return n.PCI == "" }

// ID names the port: the device's name for port 1, and "name:port" for others.
func (n NIC) ID() string {
	if n.Port <= 1 {
		return n.Name
	}
	return fmt.Sprintf("%s:%d", n.Name, n.Port)
}

// NICs returns every port of every RDMA device, in order of PCI address. A
// machine with none is not an error.
func NICs(sysfs string) ([]NIC, error) {
	devices, err := os.ReadDir(rdmaClass(sysfs))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("list RDMA devices: %w; check that sysfs is mounted and readable", err)
	}
	var nics []NIC
	for _, device := range devices {
		nics = append(nics, readRDMADevice(sysfs, device.Name())...)
	}
	markInaccessible(sysfs, nics)
	slices.SortFunc(nics, func(a, b NIC) int {
		return cmp.Or(cmp.Compare(a.PCI, b.PCI), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Port, b.Port))
	})
	return nics, nil
}

func rdmaClass(sysfs string) string { return filepath.Join(sysfs, "class", "infiniband") }

func rdmaPlace(sysfs, name string) pciPlace {
	return pciPlaceOf(sysfs, filepath.Join(rdmaClass(sysfs), name, "device"))
}

func readRDMADevice(sysfs, name string) []NIC {
	folder := filepath.Join(rdmaClass(sysfs), name)
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		return nil
	}
	place := rdmaPlace(sysfs, name)
	device := NIC{Name: name, PCI: place.address(), NUMA: place.numa}
	if driver, err := os.Readlink(filepath.Join(folder, "device", "driver")); err == nil {
		device.Driver = filepath.Base(driver)
	}
	if parent, err := os.Readlink(filepath.Join(folder, "device", "physfn")); err == nil {
		device.PhysicalFunction = filepath.Base(parent)
	}

	var nics []NIC
	ports, _ := os.ReadDir(filepath.Join(folder, "ports"))
	for _, port := range ports {
		if number, err := strconv.Atoi(port.Name()); err == nil && number > 0 {
			nics = append(nics, withBond(sysfs, readRDMAPort(folder, device, number)))
		}
	}
	if nics == nil {
		return []NIC{device} // still worth showing, though it is never active
	}
	return nics
}

func readRDMAPort(deviceFolder string, nic NIC, port int) NIC {
	folder := filepath.Join(deviceFolder, "ports", strconv.Itoa(port))
	nic.Port = port
	_, nic.State, _ = strings.Cut(sysfsText(folder, "state"), ": ") // "4: ACTIVE"
	nic.LinkLayer = sysfsText(folder, "link_layer")

	rate, _, _ := strings.Cut(sysfsText(folder, "rate"), " Gb/sec") // "400 Gb/sec (4X NDR)"
	if gbits, err := strconv.ParseFloat(rate, 64); err == nil && gbits > 0 && !math.IsInf(gbits, 0) {
		nic.Rate = gbits
	}

	// Only RoCE ties a netdev to a GID. That one is right for a bond, too.
	nic.Netdev = cmp.Or(sysfsText(folder, "gid_attrs", "ndevs", "0"), rdmaNetdev(deviceFolder, port))
	return nic
}

func rdmaNetdev(deviceFolder string, port int) string {
	folder := filepath.Join(deviceFolder, "device", "net")
	netdevs, _ := os.ReadDir(folder)
	for _, netdev := range netdevs {
		// Netdevs count ports from 0.
		if cmp.Or(sysfsText(folder, netdev.Name(), "dev_port"), "0") == strconv.Itoa(port-1) {
			return netdev.Name()
		}
	}
	return ""
}

// withBond gives a bonded port the rate of all its members. The port itself reports one member's.
func withBond(sysfs string, nic NIC) NIC {
	netdevs := filepath.Join(sysfs, "class", "net")
	bonding := filepath.Join(netdevs, nic.Netdev, "bonding")
	if nic.Netdev == "" || strings.HasPrefix(sysfsText(bonding, "mode"), "active-backup") {
		return nic
	}
	var members int
	var megabits int64
	for member := range strings.FieldsSeq(sysfsText(bonding, "slaves")) {
		// In a bond that only the kernel knows of, each member keeps an RDMA device of its own.
		devices, _ := os.ReadDir(filepath.Join(netdevs, member, "device", "infiniband"))
		ofAnother := len(devices) > 0 && devices[0].Name() != nic.Name
		speed := number(sysfsText(netdevs, member, "speed"))
		if !ofAnother && speed > 0 && sysfsText(netdevs, member, "operstate") != "down" {
			members++
			megabits += speed
		}
	}
	if members > 1 {
		nic.BondMembers = members
		nic.Rate = float64(megabits) / 1000
	}
	return nic
}

// markInaccessible looks for the device files in the dev beside sysfs. If none of them
// opens it marks nothing, since that is a fault of the node and not a choice of devices.
func markInaccessible(sysfs string, nics []NIC) {
	class := filepath.Join(sysfs, "class", "infiniband_verbs")
	files, _ := os.ReadDir(class)
	opens := map[string]bool{}
	for _, file := range files {
		if canOpen(filepath.Join(sysfs, "..", "dev", "infiniband", file.Name())) {
			opens[sysfsText(class, file.Name(), "ibdev")] = true
		}
	}
	for i, nic := range nics {
		if len(opens) > 0 && !opens[nic.Name] {
			nics[i].State = Inaccessible
		}
	}
}

func canOpen(path string) bool { return unix.Access(path, unix.R_OK|unix.W_OK) == nil }

// HasPeerMem says whether a kernel module lets RDMA devices register GPU memory
// without DMA-BUF: NVIDIA's, its forerunner, or the one that EFA uses.
func HasPeerMem(sysfs string) bool {
	return slices.ContainsFunc([]string{"nvidia_peermem", "nv_peer_mem", "efa_nv_peermem"}, func(module string) bool {
		_, err := os.Stat(filepath.Join(sysfs, "module", module))
		return err == nil
	})
}

// CanUseRDMA says whether this process may open an RDMA device. A container sees
// the host's in sysfs even when it was given none.
func CanUseRDMA() bool {
	files, _ := filepath.Glob("/dev/infiniband/uverbs*")
	return slices.ContainsFunc(files, canOpen)
}
