package backends

import (
	"fmt"
	"maps"
	"slices"

	"epbench/internal/transport/nccl"
	"epbench/internal/verbs"
	"epbench/mpi"
	"epbench/nixl"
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

// finders load a library to ask its version, and do not start it.
var finders = map[string]func() Library{
	NIXL: func() Library {
		library, err := nixl.Open()
		if err != nil {
			return found("", "", err)
		}
		return found(library.Path, library.Version, nil)
	},
	Verbs: func() Library { return found(verbs.Find()) },
	NCCL:  func() Library { return found(nccl.Find()) },
}

// FindLibraries looks for the libraries of the named transports, all but MPI.
func FindLibraries(transports ...string) Libraries {
	libraries := Libraries{}
	for _, name := range transports {
		if find := finders[name]; find != nil {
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
