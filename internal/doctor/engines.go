package doctor

import (
	"maps"
	"slices"

	"epbench/internal/backends"
)

// readEngines records which engines' libraries are installed in Python. Having none is not a fault.
func (s *survey) readEngines(options probeOptions) {
	// Imports get less time than the whole probe, so that a slow one is not reported as a stuck driver.
	installations := backends.ProbePython(options.Python, options.Timeout*3/4)
	s.Engines = backends.Libraries{}
	for _, name := range slices.Sorted(maps.Keys(installations)) {
		if found := installations[name]; found.Installed {
			s.Engines[name] = backends.Library{Version: found.Version, Error: found.Problem}
		}
	}
}

// engineVersions has an entry for every engine that runs in Python, so that a node which lacks one differs.
func (n Node) engineVersions() map[string]string {
	versions := map[string]string{}
	for _, e := range backends.Engines {
		library, installed := n.Engines[e.Name]
		switch {
		case e.Python == nil:
		case !installed:
			versions[e.Name] = "not installed"
		case library.Error != "":
			versions[e.Name] = "not usable"
		default:
			versions[e.Name] = library.Version
		}
	}
	return versions
}

func (n Node) describeEngines() (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(n.Engines)) {
		text := n.Engines[name].Version
		if problem := n.Engines[name].Error; problem != "" {
			text = "not usable: " + problem
		}
		lines = append(lines, "Engine "+name+": "+text)
	}
	return lines
}
