package host

import (
	"cmp"
	"os"
	"path/filepath"
)

// HasSlingshot says whether the node has HPE's Cassini NICs, which are not verbs devices.
func HasSlingshot(sysfs string) bool {
	devices, _ := os.ReadDir(filepath.Join(cmp.Or(sysfs, "/sys"), "class", "cxi")) // most nodes have no such folder
	return len(devices) > 0
}
