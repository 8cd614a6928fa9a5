package backends

import (
	"fmt"
	"maps"
	"slices"

	"epbench/mpi"
)

// A Library is one that is opened at run time, or the reason why it cannot be.
type Library struct {
	Path    string `json:"path,omitempty"`
	Version string `json:"version,omitempty"`
	Error   string `json:"error,omitempty"`
}

// Libraries are by name.
type Libraries map[string]Library

func found(path, version string, err error) Library {
	if err != nil {
		return Library{Error: err.Error()}
	}
	return Library{Path: path, Version: version}
}

// FindLibraries loads each library to ask its version, and starts none.
func FindLibraries(launch mpi.Launch) Libraries {
	library, err := mpi.Find(launch)
	return Libraries{"mpi": found(library.Path, library.Version, err)}
}

// Lines describes each library for people.
func (l Libraries) Lines() (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(l)) {
		text := l[name].Version + ", " + l[name].Path
		if l[name].Error != "" {
			text = "not usable: " + l[name].Error
		}
		lines = append(lines, fmt.Sprintf("%s: %s", name, text))
	}
	return lines
}
