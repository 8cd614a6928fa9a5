package backends_test

import (
	"fmt"

	"epbench/internal/engine"
	"epbench/internal/engine/builtin"
	"epbench/internal/engine/enginetest"
	"epbench/internal/transport"
)

// stepChecks take the built-in engine through cases of the engines' conformance suite, over the setup's transports.
func stepChecks(cases []enginetest.Case) (checks []check) {
	for _, c := range cases {
		for _, protocol := range []engine.Protocol{engine.LL, engine.HT} {
			checks = append(checks, check{fmt.Sprintf("dispatch and combine, %s: %s", protocol, c.Name), func(m *member) error {
				return c.Run(builtin.Open, m.engineEnv(), protocol)
			}})
		}
	}
	return checks
}

func (m *member) engineEnv() engine.Env {
	return engine.Env{Group: m.group, NodeOf: m.NodeOf, Device: m.device, OpenFabric: func() (*transport.Fabric, error) {
		err := m.open()
		return m.fabric, err
	}}
}
