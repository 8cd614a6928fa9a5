package mpi

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const loaderCache = "/etc/ld.so.cache"

// libraryFolders are where an installation keeps libraries, below its prefix.
// The third is Debian's and the last is Intel MPI's.
var libraryFolders = []string{"lib", "lib64", "lib/" + multiarch[runtime.GOARCH], "lib/release"}

var multiarch = map[string]string{
	"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu", "ppc64le": "powerpc64le-linux-gnu", "riscv64": "riscv64-linux-gnu",
}

// besideLauncher lists the libraries installed with the launcher.
func besideLauncher(env environment, launchers []process) []string {
	// Open MPI 5 says where it is, as its daemons may be installed apart.
	folders := filepath.SplitList(env("OMPI_LIBDIR_LOC"))
	for _, launcher := range launchers {
		folders = append(folders, foldersBelow(filepath.Dir(filepath.Dir(launcher.program)))...)
	}
	return filesIn(folders, libraryNames)
}

// onLoaderPath lists the files that dlopen would try for these names, in its
// order.
func onLoaderPath(env environment, names []string) []string {
	return slices.Concat(
		filesIn(filepath.SplitList(env("LD_LIBRARY_PATH")), names),
		inLoaderCache(names),
		filesIn(append(foldersBelow("/usr"), foldersBelow("/")...), names),
	)
}

// inLoaderCache relies only on what every format of the cache shares: paths
// are stored whole, each ended by a zero byte.
func inLoaderCache(names []string) []string {
	cache, err := os.ReadFile(loaderCache)
	if err != nil {
		return nil
	}
	entries := strings.Split(string(cache), "\x00")
	var paths []string
	for _, name := range names {
		for _, entry := range entries {
			if filepath.IsAbs(entry) && filepath.Base(entry) == name && exists(entry) {
				paths = append(paths, entry)
			}
		}
	}
	return paths
}

func foldersBelow(prefix string) []string {
	folders := make([]string, len(libraryFolders))
	for i, folder := range libraryFolders {
		folders[i] = filepath.Join(prefix, folder)
	}
	return folders
}

func filesIn(folders, names []string) []string {
	var paths []string
	for _, folder := range folders {
		for _, name := range names {
			if path, err := filepath.Abs(filepath.Join(folder, name)); err == nil && exists(path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// distinctFiles keeps the first path to each file.
func distinctFiles(paths []string) []string {
	var distinct []string
	for _, path := range paths {
		if !slices.ContainsFunc(distinct, func(kept string) bool { return sameFile(kept, path) }) {
			distinct = append(distinct, path)
		}
	}
	return distinct
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
