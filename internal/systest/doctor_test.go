package systest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"epbench/internal/doctor"
	"epbench/internal/testenv"
)

// asFound stands for the exit code where the locked-memory limit of the machine decides it.
const asFound = -1

// examine returns the one report of a doctor that exits with this code.
func (c command) examine(t *testing.T, code int, flags ...string) []doctor.Node {
	t.Helper()
	j := c.run(t, append([]string{"doctor"}, flags...)...).wait()
	var found doctor.Report
	err := json.Unmarshal([]byte(j.stdout()), &found)
	if code == asFound {
		code = min(1, strings.Count(j.stdout(), `"error","check":"memlock"`))
	}
	j.wantExit(code).wantNothingLeft()
	check(t, err)
	return found.Nodes
}

func findingsOf(n doctor.Node) string {
	var lines []string
	for _, f := range n.Findings {
		lines = append(lines, fmt.Sprintf("%s %s: %s", f.Severity, f.Check, f.Message))
	}
	return strings.Join(lines, "\n")
}

func TestDoctorStartsNIXL(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	healthy := "--sysfs=" + makeSysfs(t, rdmaDevice("mlx5_0", "mlx5_core")...)
	parallel(t, "working", func(t *testing.T) {
		// Whether the made-up NIC can be opened depends on the machine, so rule it out.
		n := only(t, alone.withNIXL(t, "CUDA_VISIBLE_DEVICES=", "UCX_TLS=tcp").examine(t, asFound, healthy))
		matches(t, n.Libraries["nixl"].Version, `^\d+\.\d+`)
		equal(t, "findings on NIXL", strings.Contains(findingsOf(n), "nixl:"), false)
		matches(t, findingsOf(n), "warning rdma: NIXL cannot use the RDMA ports: UCX_TLS=tcp allows no RDMA transport")
	})
	for name, broken := range brokenNIXLs {
		parallel(t, name, func(t *testing.T) {
			testenv.Slow(t)
			matches(t, findingsOf(only(t, alone.withNIXL(t, broken.setting).examine(t, asFound, healthy))), `nixl: .*`+broken.cause)
		})
	}
}

func TestDoctorCoversEachNodeOnce(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	underBothMPIs(t, func(t *testing.T, m testenv.MPI) {
		nodes := mpirun(t, m, 3).onHosts(t, "a", "b", "a").withNIXL(t).examine(t, 0)
		var hosts []string
		for _, n := range nodes {
			hosts = append(hosts, n.Host)
			matches(t, n.Libraries["mpi"].Version, map[string]string{"openmpi": "Open MPI", "mpich": "MPICH"}[m.Name])
			// The task holds MPI, and NIXL must start all the same.
			equal(t, "findings on NIXL", strings.Contains(findingsOf(n), "nixl:"), false)
			equal(t, "findings on RDMA", strings.Count(findingsOf(n), "rdma:"), 1)
		}
		equal(t, "hosts", strings.Join(hosts, " "), "a b")
	})
}

func TestDoctorFindsMixedBackends(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	c := onTwoNodes(t, "NIXL_PLUGIN_DIR=/missing").withEach("EPBENCH_SYSFS", makeSysfs(t), makeSysfs(t, efaHost...))
	b := only(t, slices.DeleteFunc(c.examine(t, 1), func(n doctor.Node) bool { return n.Host != "b" }))
	matches(t, findingsOf(b), `error nixl-backend: NIXL's backend is LIBFABRIC here but UCX on a`)
}

// A scheduler gives each task of a node its own GPUs, and any of them may be bad.
func TestDoctorHearsEveryTask(t *testing.T) {
	t.Parallel()
	c := mpirun(t, mpich, 2).withNIXL(t, "EPBENCH_NIXL_LIB=/missing").withEach("CUDA_VISIBLE_DEVICES", "", "GPU-absent")
	matches(t, findingsOf(only(t, c.examine(t, 1))), `error gpu: GPUs were granted \(CUDA_VISIBLE_DEVICES=GPU-absent\)`)
}

// Each task sees one GPU, and the two must not both be given the first NIC.
func TestDoctorPairsAndComparesGPUs(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	sysfs := makeSysfs(t, append(rdmaDevice("mlx5_0", "mlx5_core"), rdmaDevice("mlx5_1", "mlx5_core")...)...)
	nodes := mpirun(t, mpich, 4).onHosts(t, "a", "b", "a", "b").onGPUs(t).withEach("CUDA_VISIBLE_DEVICES", "0", "0", "1", "1").
		withEach("FAKE_GPU_FAULTS", "", "old-vbios,thermal,no-gpudirect", "", "gpu-lost").examine(t, 1, "--sysfs="+sysfs)
	a, b := nodes[0], findingsOf(nodes[1])
	equal(t, "NICs", fmt.Sprint(a.GPUs[0].Pairing.NICs, a.GPUs[1].Pairing.NICs), "[mlx5_0] [mlx5_1]")
	equal(t, "driver", a.Drivers["nvidia"], "580.95.05")
	matches(t, b, `error gpu: the GPU at 0000:43:00.0 has fallen off the bus`)
	matches(t, b, `warning gpu: the GPU at 0000:1b:00.0 is throttled \(thermal\)`)
	matches(t, b, `warning firmware: .* is 96.00.74.00.01 here but 96.00.99.00.01 on a;`)
	matches(t, b, `warning gpudirect: the driver offers no GPUDirect RDMA`)
}

// A user namespace takes away root's leave to pass the limit.
func TestDoctorReadsTheKernelsLimits(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	unshare(t, "--user", "")
	sysfs := makeSysfs(t, append(rdmaDevice("mlx5_0", "mlx5_core"), "meminfo=CmaTotal: 0 kB\nCmaFree: 4096 kB")...)
	c := alone.onGPUs(t).behind("unshare", "--map-root-user", "--mount").behind(afterShell("ulimit -l 32 && mount --bind " + sysfs + "/meminfo /proc/meminfo")...)
	found := findingsOf(only(t, c.examine(t, 1, "--sysfs="+sysfs)))
	matches(t, found, `error memlock: the locked-memory limit inside a rank is 32 KiB`)
	matches(t, found, `error kernel: .*CmaFree above CmaTotal`)
}

// madeSpark returns the sysfs of one in a ring of four, and the commands that make its netdevs.
func madeSpark(t *testing.T, node int) (sysfs, network string) {
	var entries []string
	commands := []string{"ip link set lo up"}
	for hca, name := range []string{"p1s0f0", "p1s0f1", "P2p1s0f0", "P2p1s0f1"} {
		domain, plug := hca/2, hca%2
		address, netdev := fmt.Sprintf("10.%d.%d.%d", domain, (node+4-plug)%4, 1+plug), fmt.Sprintf("en%snp%d", name, plug)
		for _, file := range []string{"state=4: ACTIVE", "link_layer=Ethernet", "gids/3=::ffff:" + address, "gid_attrs/types/3=RoCE v2", "gid_attrs/ndevs/0=" + netdev} {
			entries = append(entries, "class/infiniband/roce"+name+"/ports/1/"+file)
		}
		commands = append(commands, fmt.Sprintf("ip link add %s up type veth peer name end%d && ip link set end%[2]d up && ip address add %s/24 dev %[1]s", netdev, hca, address))
		// Only node 1 lacks the routes to what lies beyond its neighbours.
		if node != 1 {
			commands = append(commands, fmt.Sprintf("ip route append 10.%d.0.0/16 via 10.%[1]d.%d.%d dev %s", domain, (node+4-plug)%4, 2-plug, netdev))
		}
	}
	return makeSysfs(t, entries...), strings.Join(commands, " && ")
}

func TestDoctorChecksARing(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	var trees, networks []string
	for node := range 4 {
		sysfs, network := madeSpark(t, node)
		trees, networks = append(trees, sysfs), append(networks, network)
	}
	c := mpirun(t, mpich, 4).onHosts(t, "n0", "n1", "n2", "n3").withEach("EPBENCH_SYSFS", trees...).withEach("NETWORK", networks...)
	c = c.behind("env", withoutNIXL, "CUDA_VISIBLE_DEVICES=").behind(unshare(t, "--net", `eval "$NETWORK"`)...)
	text := c.run(t, "doctor --format=table").wantExit(1).stdout()
	matches(t, text, `(?m)^n\[0-3\]\n`)
	matches(t, text, `Findings on n1\n  error \(ring-routes\): relayed paths to n3 .*ip route add 10.0.2.2/32 via 10.0.1.2 dev enp1s0f0np0`)
	equal(t, "findings on the ring", strings.Count(text, "(ring"), 1)
	matches(t, text, `4 nodes, addressed as the ring n0 - n1 - n2 - n3: `)
}
