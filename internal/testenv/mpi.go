package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
)

// An MPI is a real installation that tests can launch under.
type MPI struct {
	Name     string
	Launcher string // as mpi.Detect names it
	ABI      string // as mpi.Library names it

	prefix  string // under build/; empty for Debian's
	library string // under prefix, where it must be named to be used
}

// MPIs lists the installations that `make test` provides. All but Debian's two
// skip the test under -short.
func MPIs() []MPI {
	return []MPI{
		{Name: "openmpi", Launcher: "openmpi", ABI: "openmpi"},
		{Name: "mpich", Launcher: "hydra", ABI: "mpich"},
		{Name: "openmpi5", Launcher: "openmpi", ABI: "openmpi", prefix: "openmpi5"},
		{Name: "mpich5-abi", Launcher: "hydra", ABI: "standard", prefix: "mpich5", library: "lib/libmpi_abi.so.1"},
	}
}

// Tool returns the path of one of the installation's programs, such as mpicc,
// or ends the test as Missing does.
func (m MPI) Tool(t testing.TB, name string) string {
	t.Helper()
	if m.prefix == "" {
		return Program(t, name+"."+m.Name)
	}
	Slow(t)
	return Built(t, filepath.Join(m.prefix, "bin", name))
}

// Argv returns a command that runs this many tasks of the program appended to
// it, cut off from the network. The started process becomes mpirun, so it takes
// signals as mpirun does. It ends the test as Missing does if the MPI is absent.
//
// More of mpirun's flags, or `env NAME=value`, may go before the program.
func (m MPI) Argv(t testing.TB, tasks int) []string {
	t.Helper()
	mpirun := m.Tool(t, "mpirun")
	library := ""
	if m.library != "" {
		library = Built(t, filepath.Join(m.prefix, m.library))
	}
	argv := slices.Concat(PrivateNetwork(), []string{"env", "EPBENCH_MPI_LIB=" + library})
	// Shared memory only: MPICH 4.0 often hangs over UCX's TCP.
	argv = append(argv, "UCX_TLS=sm,self", "FI_PROVIDER=tcp", "FI_TCP_IFACE=lo")
	if m.Launcher == "hydra" {
		return append(argv, mpirun, "-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo", "-n", strconv.Itoa(tasks))
	}
	argv = append(argv,
		"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
		"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader",
		"OMPI_MCA_oob_tcp_if_include=lo", "PRTE_MCA_prte_if_include=lo",
		// Jobs that start together race to create a shared session folder.
		"OMPI_MCA_orte_tmpdir_base="+sessionFolder(t),
		mpirun, "-n", strconv.Itoa(tasks))
	// Only where it may be needed, since it turns off Open MPI 5's default binding.
	if tasks > 1 {
		argv = append(argv, "--oversubscribe")
	}
	return argv
}

// sessionFolder is not t.TempDir, whose path may be too long for a socket.
func sessionFolder(t testing.TB) string {
	t.Helper()
	folder, err := os.MkdirTemp("", "mpi")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	return folder
}

// PrivateNetwork returns a command prefix that leaves only loopback, or nothing
// where namespaces are not allowed. Argv's settings then keep MPI on loopback.
var PrivateNetwork = sync.OnceValue(func() []string {
	prefix := []string{"unshare", "--net"}
	if os.Geteuid() != 0 {
		prefix = append(prefix, "--map-root-user")
	}
	prefix = append(prefix, "sh", "-c", `PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"`, "sh")
	if exec.Command(prefix[0], append(prefix[1:], "true")...).Run() != nil {
		return nil
	}
	return prefix
})
