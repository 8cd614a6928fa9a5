package dl

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// SitePackages works out where pip puts wheels on the system at root, the active
// environment's first. Asking Python would be slow on a shared file system, with
// every rank asking at once.
func SitePackages(root string) []string {
	prefixes := []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX"), os.Getenv("PYTHONUSERBASE")}
	if home, err := os.UserHomeDir(); err == nil {
		prefixes = append(prefixes, filepath.Join(home, ".local"))
	}
	if python, err := exec.LookPath("python3"); err == nil {
		prefixes = append(prefixes, filepath.Dir(filepath.Dir(python)))
	}
	prefixes = append(prefixes, filepath.Join(root, "usr/local"), filepath.Join(root, "usr"))

	sites := filepath.SplitList(os.Getenv("PYTHONPATH"))
	for _, prefix := range prefixes {
		if prefix != "" {
			sites = append(sites, Glob(prefix, "lib/python3*/*-packages")...)
			sites = append(sites, Glob(prefix, "lib64/python3*/*-packages")...)
		}
	}
	// An empty entry would mean loading code from the working directory.
	return slices.DeleteFunc(sites, func(site string) bool { return site == "" })
}

// Glob matches a pattern under a folder whose own name is taken literally.
func Glob(folder, pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(folder), pattern) // only a bad pattern fails
	for i, match := range matches {
		matches[i] = filepath.Join(folder, match)
	}
	return matches
}
