package backends

import (
	"strings"
	"testing"

	"epbench/internal/testenv"
	"epbench/nixl"
)

func TestTheWheelsUCXCanForbidEmulation(t *testing.T) {
	testenv.Slow(t)
	t.Setenv("EPBENCH_NIXL_LIB", testenv.NIXL(t))
	t.Setenv("UCX_NET_DEVICES", "lo")
	t.Setenv(putEmulation, "n")
	if why := WhyUCXMayEmulate(); loadedUCX() == "" && !strings.Contains(why, "before 1.21") {
		t.Errorf("with no UCX that has the setting: %q", why)
	}
	library, err := nixl.Open()
	if err != nil {
		t.Fatal(err)
	}
	agent, err := library.NewAgent(nixl.Config{Backend: nixl.UCX})
	if err != nil {
		t.Fatal(err)
	}
	// A rank asks after its agent has gone.
	if err := agent.Close(); err != nil {
		t.Fatal(err)
	}
	if why := WhyUCXMayEmulate(); why != "" {
		t.Error(why)
	}
}
