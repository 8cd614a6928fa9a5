package backends

import (
	"cmp"
	"strings"

	"epbench/internal/config"
	"epbench/internal/engine"
	"epbench/internal/engine/builtin"
	"epbench/internal/engine/python"
	"epbench/internal/engine/resident"
)

// Builtin is the default engine. Records leave its name out, so that they match
// those that were stored before there were others.
const Builtin = "builtin"

// An Engine is one entry in the table of engines.
type Engine struct {
	Name string
	// Initiator is who starts network transfers: "host", "gpu" or "proxy".
	Initiator string
	// UsesFabric says that it runs on epbench's own devices and transports.
	UsesFabric bool
	// Python is the adapter, for an engine that runs in Python.
	Python *python.Library
	// Can is what it offers beyond plain steps.
	Can Needs
	// Check, unless nil, refuses a case that the engine does not take, before anything starts.
	Check     func(engine.Shape) error
	Footprint func(engine.Shape, engine.Flow) engine.Footprint
	Open      func(engine.Env) (engine.Engine, error)
}

// Needs are what a case asks of an engine and its transports, beyond plain steps.
type Needs struct {
	// Fabric is for the modes that time epbench's transports themselves.
	Fabric bool
	// ControlPlane is for connecting and disconnecting again and again.
	ControlPlane bool
	Masks        bool
	// Graph is for replaying steps from a CUDA graph.
	Graph bool
	// Prequantised is for the dtypes whose tokens come as bytes, through engine.PrequantisedInput.
	Prequantised bool
	// Elastic is for outliving ranks and taking in new ones.
	Elastic bool
}

// Engines is the table of engines.
var Engines = append([]Engine{
	{
		Name: Builtin, Initiator: "host", UsesFabric: true,
		Can:       Needs{Fabric: true, ControlPlane: true, Masks: true, Elastic: true, Prequantised: true},
		Footprint: builtin.Footprint, Open: builtin.Open,
	},
	{
		Name: resident.Name, Initiator: "proxy", UsesFabric: true,
		Can:   Needs{ControlPlane: true, Masks: true, Graph: true, Prequantised: true},
		Check: resident.Check, Footprint: resident.Footprint, Open: resident.Open,
	},
}, pythonEngines()...)

func pythonEngines() (engines []Engine) {
	for _, library := range python.Embedded() {
		engines = append(engines, PythonEngine(library))
	}
	return engines
}

// PythonEngine returns the table entry for an adapter.
func PythonEngine(library *python.Library) Engine {
	return Engine{
		Name: library.Name, Initiator: library.Initiator, Python: library,
		Can: Needs{
			ControlPlane: library.Has(python.Control), Masks: library.Has(python.Masks),
			Graph: library.Has(python.Graph), Elastic: library.Has(python.Elastic),
			Prequantised: true, // Check knows which dtypes it takes
		},
		Check: library.Check, Footprint: library.Footprint, Open: library.Open,
	}
}

// EngineNames are the values of --engine.
func EngineNames() (names []string) {
	for _, e := range Engines {
		names = append(names, e.Name)
	}
	return names
}

// EngineOf finds a case's engine in the table, or makes it from the user's adapter. No name means the default.
func EngineOf(asked config.Case) (Engine, error) {
	path, isFile := strings.CutPrefix(asked.Engine, python.FilePrefix)
	if !isFile {
		return named("engine", Engines, cmp.Or(asked.Engine, Builtin), func(e Engine) string { return e.Name })
	}
	library, err := python.Parse(asked.Engine, path, string(asked.Adapter))
	if err != nil {
		return Engine{}, err
	}
	return PythonEngine(library), nil
}

// Lacks names the first of the needs that the engine does not meet, or is empty.
func (e Engine) Lacks(needs Needs) string {
	switch {
	case needs.Fabric && !e.Can.Fabric:
		return "this mode, which times epbench's own transports"
	case needs.ControlPlane && !e.Can.ControlPlane:
		return "connecting and disconnecting more than once"
	case needs.Masks && !e.Can.Masks:
		return "masks"
	case needs.Graph && !e.Can.Graph:
		return "--graph"
	case needs.Prequantised && !e.Can.Prequantised:
		return "the dtypes that are quantised before dispatch"
	case needs.Elastic && !e.Can.Elastic:
		return "ranks that come and go"
	}
	return ""
}

// Proxied says that the engine's kernels wait on the GPU while epbench's transports run.
func (e Engine) Proxied() bool { return e.UsesFabric && e.Initiator == "proxy" }
