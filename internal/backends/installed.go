package backends

import (
	"fmt"
	"time"

	"epbench/internal/config"
	"epbench/internal/engine/python"
	"epbench/internal/version"
)

// exercised says how far each engine has been tested. The table in docs/engines.md has the details.
var exercised = map[string]string{
	Builtin:    "fully on CPUs; its GPU kernels only on a stand-in driver; never on a GPU",
	"resident": "its kernels and proxy only on a stand-in driver; never on a GPU",
	"torch":    "real PyTorch over gloo; events and graphs on a stand-in; never over NCCL or on a GPU",
	"nixl-ep":  "NIXL's real Python wrapper over a stand-in extension; never on a GPU",
	"deepep":   "over a stand-in with its published signatures; never with the library or on a GPU",
	"uccl-ep":  "over a stand-in with its published signatures; never with the library or on a GPU",
	"mooncake": "its real fallback over gloo, and ht over a stand-in; never with its kernels or on a GPU",
}

// An EngineStatus says whether an engine can run on this node.
type EngineStatus struct {
	Name      string `json:"name"`
	Available bool   `json:"available"`
	Version   string `json:"version"`
	// Why is the reason that it is not available.
	Why    string `json:"why"`
	Tested string `json:"tested"`
	// Summary is the line from an adapter's header.
	Summary string `json:"summary,omitempty"`
}

// SurveyEngines has a status for each engine in the table.
func SurveyEngines(interpreter string, timeout time.Duration) (statuses []EngineStatus) {
	gpus := FindGPUs()
	installations := ProbePython(interpreter, timeout)
	for _, e := range Engines {
		status := EngineStatus{Name: e.Name, Version: version.Number, Tested: exercised[e.Name]}
		found, inPython := installations[e.Name]
		if inPython {
			status.Version = found.Version
			status.Summary = e.Python.Summary
		}
		switch {
		case found.Problem != "":
			status.Why = found.Problem
		case e.runsOnCPU():
		case len(gpus.Visible) == 0:
			status.Why = "it needs a GPU: " + gpus.WhyNone
		case inPython && !found.CUDA:
			status.Why = fmt.Sprintf("torch %s cannot use the GPU; install a build for CUDA", found.Torch)
		}
		status.Available = status.Why == ""
		statuses = append(statuses, status)
	}
	return statuses
}

func (e Engine) runsOnCPU() bool {
	if e.Python != nil {
		return e.Python.Transports[config.DeviceCPU] != ""
	}
	return e.Name == Builtin
}

// ProbePython looks for the library of each engine that runs in Python. The keys are the engines' names.
func ProbePython(interpreter string, timeout time.Duration) map[string]python.Installation {
	libraries := python.Embedded()
	byName := map[string]python.Installation{}
	for i, installation := range python.Probe(interpreter, libraries, timeout) {
		byName[libraries[i].Name] = installation
	}
	return byName
}
