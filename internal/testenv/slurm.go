package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// SlurmArgv returns a command that runs the program appended to it on the login
// node of a fresh two-node Slurm, with extraConf added to slurm.conf. Killing
// the started process ends the cluster. It ends the test as Missing does
// without root or without Slurm. See scripts/slurm-rig.sh.
func SlurmArgv(t testing.TB, extraConf string) []string {
	t.Helper()
	if os.Geteuid() != 0 || !canMakeNamespaces() {
		Missing(t, "root and the right to make namespaces, for a private Slurm")
	}
	Built(t, "slurm")
	return []string{"env", "SLURM_EXTRA=" + extraConf, filepath.Join(Root(), "scripts", "slurm-rig.sh")}
}

// Root in a container often cannot.
var canMakeNamespaces = sync.OnceValue(func() bool {
	return exec.Command("unshare", "--pid", "--fork", "--mount-proc", "--net", "true").Run() == nil
})
