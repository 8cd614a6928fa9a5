package nixl

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"epbench/internal/dl"
)

// A wheel keeps NIXL in site-packages/.NAME.mesonpy.libs, and UCX in NAME.libs.
const wheelSuffix = ".mesonpy.libs"

// find returns the C API from the first folder that has it.
func find(folders []string) (string, error) {
	for _, folder := range folders {
		if path := filepath.Join(folder, libraryName); exists(path) {
			return path, nil
		}
	}
	for _, folder := range folders {
		if exists(filepath.Join(folder, "libnixl.so")) {
			return "", tooOld(folder, libraryName)
		}
	}
	return "", errors.New("NIXL is not on the loader's path, in /opt/nvidia/nvda_nixl or in a Python environment; " + howToInstall)
}

// libraryFolders lists where NIXL may be on the system at root, best first.
func libraryFolders(root string) []string {
	prefix := filepath.Join(root, "opt/nvidia/nvda_nixl")
	folders := append(dl.Glob(prefix, "lib/*-linux-gnu"), dl.Glob(prefix, "lib*")...)
	for _, site := range dl.SitePackages(root) {
		for _, wheel := range []string{"nixl_cu12", "nixl_cu13"} {
			folders = append(folders, filepath.Join(site, "."+wheel+wheelSuffix))
		}
	}
	return folders
}

// wheelOf returns the site-packages folder and the name of the library's wheel.
func wheelOf(library string) (site, wheel string, ok bool) {
	folder := filepath.Dir(library)
	wheel, ok = strings.CutSuffix(strings.TrimPrefix(filepath.Base(folder), "."), wheelSuffix)
	return filepath.Dir(folder), wheel, ok
}

var versionBanner = regexp.MustCompile(`NIXL version: \x00*(\d[\w.+-]*)`)

// versionOf reads the banner compiled into NIXL, since the C API has no version
// and a source install records none.
func versionOf(library string) string {
	code, _ := os.ReadFile(filepath.Join(filepath.Dir(library), "libnixl_common.so"))
	if match := versionBanner.FindSubmatch(code); match != nil {
		return string(match[1])
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
