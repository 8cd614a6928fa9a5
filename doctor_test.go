package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"epbench/internal/doctor"
	"epbench/internal/testenv"
)

// examine returns the one report of a doctor that exits with this code.
func (c command) examine(t *testing.T, code int, flags ...string) []doctor.Node {
	t.Helper()
	j := c.run(t, append([]string{"doctor"}, flags...)...).wantExit(code)
	var found doctor.Report
	check(t, json.Unmarshal([]byte(j.stdout()), &found))
	j.wantNothingLeft()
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
	t.Parallel()
	healthy := "--sysfs=" + makeSysfs(t, rdmaDevice("mlx5_0", "mlx5_core")...)
	parallel(t, "working", func(t *testing.T) {
		// Whether the made-up NIC can be opened depends on the machine, so rule it out.
		n := only(t, alone.withNIXL(t, "CUDA_VISIBLE_DEVICES=", "UCX_TLS=tcp").examine(t, 0, healthy))
		matches(t, n.Libraries["nixl"].Version, `^\d+\.\d+`)
		equal(t, "findings", findingsOf(n), "warning rdma: NIXL cannot use the RDMA ports: UCX_TLS=tcp allows no RDMA transport")
	})
	for name, broken := range brokenNIXLs {
		parallel(t, name, func(t *testing.T) {
			testenv.Slow(t)
			matches(t, findingsOf(only(t, alone.withNIXL(t, broken.setting).examine(t, 0, healthy))), `nixl: .*`+broken.cause)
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
	matches(t, findingsOf(b), `error nixl-backend: this node takes LIBFABRIC and a takes UCX`)
}

// A scheduler gives each task of a node its own GPUs, and any of them may be bad.
func TestDoctorHearsEveryTask(t *testing.T) {
	t.Parallel()
	c := mpirun(t, mpich, 2).withNIXL(t, "EPBENCH_NIXL_LIB=/missing").withEach("CUDA_VISIBLE_DEVICES", "", "GPU-absent")
	matches(t, findingsOf(only(t, c.examine(t, 1))), `error gpu: GPUs were granted \(CUDA_VISIBLE_DEVICES=GPU-absent\)`)
}
