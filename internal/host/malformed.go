package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
)

// What the kernel writes in the files that this package reads.
var (
	anyText    = regexp.MustCompile(``)
	wholeValue = regexp.MustCompile(`^-?\d{1,20}$`)
	countValue = regexp.MustCompile(`^(\d{1,20}|N/A.*)$`)
	stateValue = regexp.MustCompile(`^\d: [A-Z_]+$`)
	layerValue = regexp.MustCompile(`^(InfiniBand|Ethernet|Unknown|Unspecified)$`)
	rateValue  = regexp.MustCompile(`^\d{1,6}(\.\d)? Gb/sec`)
	gidValue   = regexp.MustCompile(`^[0-9a-f:.]+$`)
	speedValue = regexp.MustCompile(`^(\d{1,3}(\.\d)? GT/s|Unknown)`)
	cpusValue  = regexp.MustCompile(`^[0-9,-]*$`)
)

// An audit collects malformed files, as "PATH: why".
type audit struct {
	sysfs string
	found []string
}

// MalformedFiles lists the sysfs files of the RDMA devices, and of the given PCI devices, that cannot be
// read or hold an invalid value. The other readers silently treat those values as unknown.
func MalformedFiles(sysfs string, pciAddresses []string) []string {
	a := audit{sysfs: sysfs}
	devices, _ := os.ReadDir(rdmaClass(sysfs)) // NICs says why not
	for _, device := range devices {
		a.rdmaDevice(device.Name())
	}
	for _, address := range pciAddresses {
		if folder, ok := pciFolder(sysfs, address); ok {
			a.pciDevice(folder)
		}
	}
	return a.found
}

// note records an error, unless the file is absent or its driver has no value for it.
func (a *audit) note(path string, err error) {
	if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	if text := fmt.Sprintf("%s: %v", path, err); !slices.Contains(a.found, text) {
		a.found = append(a.found, text)
	}
}

func (a *audit) file(want *regexp.Regexp, path ...string) {
	name := filepath.Join(path...)
	text, err := readAttribute(name)
	if err == nil && !want.MatchString(text) {
		err = fmt.Errorf("it holds %.20q", text)
	}
	a.note(name, err)
}

// folder returns its entries, and whether it can be listed.
func (a *audit) folder(path ...string) ([]fs.DirEntry, bool) {
	entries, err := os.ReadDir(filepath.Join(path...))
	a.note(filepath.Join(path...), err)
	return entries, err == nil
}

func (a *audit) need(path ...string) {
	if _, err := os.Stat(filepath.Join(path...)); errors.Is(err, fs.ErrNotExist) {
		a.note(filepath.Join(path...), errors.New("it is missing, or a link to nothing"))
	}
}

func (a *audit) rdmaDevice(name string) {
	folder := filepath.Join(rdmaClass(a.sysfs), name)
	a.need(folder)
	if _, ok := a.folder(folder); !ok {
		return
	}
	a.file(anyText, folder, "fw_ver")
	a.file(anyText, folder, "board_id")
	a.pciDevice(filepath.Join(folder, "device"))
	a.need(folder, "ports")
	a.folder(folder, "ports")
	for _, nic := range readRDMADevice(a.sysfs, name) {
		if nic.Port > 0 {
			a.rdmaPort(nic)
		}
	}
}

func (a *audit) rdmaPort(nic NIC) {
	folder := nic.folder(a.sysfs)
	if _, ok := a.folder(folder); !ok {
		return
	}
	a.need(folder, "state")
	a.file(stateValue, folder, "state")
	a.file(layerValue, folder, "link_layer")
	a.file(rateValue, folder, "rate")
	if nic.Netdev != "" {
		a.file(wholeValue, a.sysfs, "class", "net", nic.Netdev, "mtu")
		a.file(wholeValue, a.sysfs, "class", "net", nic.Netdev, "carrier_changes")
	}
	for _, kind := range []string{"counters", "hw_counters"} {
		counters, _ := a.folder(folder, kind)
		for _, counter := range counters {
			a.file(countValue, folder, kind, counter.Name())
		}
	}
	// A table has up to 1024 entries, and fills from the start.
	const gidsInUse = 32
	gids, _ := a.folder(folder, "gids")
	for index := range min(len(gids), gidsInUse) {
		a.file(gidValue, folder, "gids", strconv.Itoa(index))
		a.file(anyText, folder, "gid_attrs", "types", strconv.Itoa(index))
		a.file(anyText, folder, "gid_attrs", "ndevs", strconv.Itoa(index))
	}
}

func (a *audit) pciDevice(link string) {
	if _, ok := a.folder(link); !ok {
		return
	}
	for _, folder := range pciChain(link) {
		a.file(wholeValue, folder, "numa_node")
		a.file(cpusValue, folder, "local_cpulist")
		for _, which := range []string{"current", "max"} {
			a.file(speedValue, folder, which+"_link_speed")
			a.file(wholeValue, folder, which+"_link_width")
		}
	}
}
