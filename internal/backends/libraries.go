package backends

import (
	"fmt"
	"maps"
	"slices"

	"epbench/mpi"
	"epbench/nixl"
)

// A Library is one that is opened at run time, or the reason why it cannot be.
type Library struct {
	Path    string `json:"path,omitempty"`
	Version string `json:"version,omitempty"`
	Error   string `json:"error,omitempty"`
}

// Libraries maps each library's name to what was found.
type Libraries map[string]Library

func found(path, version string, err error) Library {
	if err != nil {
		return Library{Error: err.Error()}
	}
	return Library{Path: path, Version: version}
}

func findNIXL() Library {
	library, err := nixl.Open()
	if err != nil {
		return found("", "", err)
	}
	return found(library.Path, library.Version, nil)
}

// FindLibraries looks for the libraries of the named transports, all but MPI.
func FindLibraries(transports ...string) Libraries {
	libraries := Libraries{}
	for _, name := range transports {
		if find := transportNamed(name).Find; find != nil {
			libraries[name] = find()
		}
	}
	return libraries
}

// FindMPI looks for the library that fits a launcher. NIXL must not be started
// in the same process afterwards.
func FindMPI(launch mpi.Launch) Library {
	library, err := mpi.Find(launch)
	return found(library.Path, library.Version, err)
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
