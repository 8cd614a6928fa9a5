package nixl

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// setDefaults runs before the first backend is created, which loads UCX.
func setDefaults(library string, neverBlock bool) error {
	// UCX would log to standard output, among the results.
	defaults := map[string]string{"UCX_LOG_FILE": "stderr"}
	// NIXL requires peer error handling. Unless shared memory offers that, UCX sends notifications by TCP
	// even inside a node. Setting it where it is unused draws a warning.
	if allowsSharedMemory(os.Getenv("UCX_TLS")) {
		defaults["UCX_MM_ERROR_HANDLING"] = "y"
	}
	if neverBlock && allowsTCP(os.Getenv("UCX_TLS"), os.Getenv("UCX_NET_DEVICES")) {
		defaults["UCX_TCP_CONN_NB"] = "y"
	}
	if site, wheel, ok := wheelOf(library); ok {
		defaults["UCX_MODULE_DIR"] = filepath.Join(site, wheel+".libs", "ucx")
	}
	for name, value := range defaults {
		if _, set := os.LookupEnv(name); set {
			continue
		}
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("set %s: %w", name, err)
		}
	}
	return nil
}

// allowsSharedMemory reads a UCX_TLS: the transports to use, or after ^ to avoid.
func allowsSharedMemory(transports string) bool {
	transports, avoid := strings.CutPrefix(transports, "^")
	names := strings.Split(transports, ",")
	has := func(name string) bool { return slices.Contains(names, name) }
	group := has("sm") || has("shm") || has("mm")
	if avoid {
		return !group && (!has("posix") || !has("sysv"))
	}
	return group || has("posix") || has("sysv") || has("all") || transports == ""
}

// allowsTCP also reads a UCX_NET_DEVICES, in which only RDMA devices have a port.
func allowsTCP(transports, devices string) bool {
	list, avoid := strings.CutPrefix(transports, "^")
	hasInterface := slices.ContainsFunc(strings.Split(devices, ","), func(name string) bool { return !strings.Contains(name, ":") })
	return hasInterface && (list == "" || list == "all" || slices.Contains(strings.Split(list, ","), "tcp") != avoid)
}
