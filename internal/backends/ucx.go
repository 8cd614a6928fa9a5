package backends

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"epbench/internal/dl"
	"epbench/internal/host"
)

// Steer sets these variables of UCX unless the user has.
const (
	memoryTypeCache = "UCX_MEMTYPE_CACHE"
	putEmulation    = "UCX_PROTO_EMULATION_ENABLE"
)

// WhyUCXAvoidsRDMA is empty unless something keeps UCX off a node's RDMA ports.
func WhyUCXAvoidsRDMA() string {
	if allowed := os.Getenv("UCX_TLS"); !allowsRDMA(allowed) {
		return "UCX_TLS=" + allowed + " allows no RDMA transport"
	}
	if !host.CanUseRDMA() {
		return "no /dev/infiniband/uverbs* can be opened; in a container, pass in /dev/infiniband"
	}
	if devices := os.Getenv("UCX_NET_DEVICES"); !allowsRDMAPort(devices) {
		return "UCX_NET_DEVICES=" + devices + " names no RDMA port"
	}
	return ""
}

func allowsRDMA(allowed string) bool {
	list, avoid := strings.CutPrefix(allowed, "^")
	names := strings.Split(list, ",")
	if avoid {
		return !slices.Contains(names, "ib")
	}
	return slices.ContainsFunc(names, func(name string) bool {
		family, _, _ := strings.Cut(name, "_")
		return slices.Contains([]string{"", "all", "ib", "rc", "dc", "ud", "srd"}, family)
	})
}

// allowsRDMAPort reads a UCX_NET_DEVICES, in which only RDMA devices have a port number.
// It gives a pattern, or a list of devices to avoid, the benefit of the doubt.
func allowsRDMAPort(devices string) bool {
	return devices == "" || devices == "all" || strings.ContainsAny(devices, ":^*?[")
}

var mappedUCP = regexp.MustCompile(`(?m)/.*/libucp[-.][^/\n]*$`)

// loadedUCX is the path of the libucp that NIXL has loaded, or empty.
func loadedUCX() string {
	maps, _ := os.ReadFile("/proc/self/maps") // without it, nothing is known to be loaded
	return string(mappedUCP.Find(maps))
}

// WhyUCXMayEmulate says why UCX may have copied through the host. It is empty if UCX had to fail any write that the NIC
// could not make directly. NIXL must have started in this process.
func WhyUCXMayEmulate() string {
	if value := os.Getenv(putEmulation); !slices.Contains([]string{"n", "no", "off", "0"}, strings.ToLower(value)) {
		return putEmulation + "=" + value + " lets UCX copy through the host"
	}
	// A UCX that lacks the setting ignores it silently, so the library's file is searched for its name.
	code, _ := os.ReadFile(loadedUCX())
	if !bytes.Contains(code, []byte(strings.TrimPrefix(putEmulation, "UCX_"))) {
		return "a UCX before 1.21 cannot be kept from copying through the host; use a newer NIXL, or --transport=verbs"
	}
	return ""
}

// LoadUCXModule gives the loader's error for a module of UCX, such as libuct_cuda, which
// UCX itself logs only when debugging. NIXL must have started in this process. A module
// that UCX was built without is no error.
func LoadUCXModule(name string) error {
	var failure error
	// UCX takes the first that loads, from these two folders.
	for _, folder := range []string{os.Getenv("UCX_MODULE_DIR"), filepath.Join(filepath.Dir(loadedUCX()), "ucx")} {
		paths := dl.Glob(folder, name+".so*")
		if !filepath.IsAbs(folder) || len(paths) == 0 {
			continue
		}
		_, err := dl.Open(paths[0], dl.Local)
		if err == nil {
			return nil
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}
