package systest

import (
	"strings"
	"testing"

	"epbench/internal/testenv"
)

// The wrapper is what unprivileged Apptainer gives each task, and with --pid what --containall does.
func TestRanksInSeparateNamespacesShareMemory(t *testing.T) {
	t.Parallel()
	unshare(t, "--user", "")
	for name, more := range map[string]string{"user": "", "user and PID": "--pid --fork --kill-child --mount-proc"} {
		parallel(t, name, func(t *testing.T) {
			h, container := newByHand(t, 2), alone.behind(strings.Fields("unshare --map-root-user "+more)...)
			first := h.start(container, 0)
			wantJoined(t, first, h.start(container, 1))
			equal(t, "transport", only(t, first.records()).Config.Transport, "shm")
		})
	}
}

// The two nodes take one name, and so are two containers of one node that share no namespace.
func TestAutoMovesOnWhereRanksCannotShareMemory(t *testing.T) {
	t.Parallel()
	c := srun(t, "", "-N2", "EPBENCH_NIXL_LIB="+testenv.NIXL(t)).behind("unshare", "--map-root-user", "--uts").behind(afterShell("hostname one")...)
	r := only(t, c.measure(t, "--device=cpu"))
	equal(t, "nodes", r.World.Nodes, 1)
	equal(t, "transport", r.Config.Transport, "nixl")
	matches(t, strings.Join(r.Degraded, "\n"), "separate containers cannot share memory")
}
