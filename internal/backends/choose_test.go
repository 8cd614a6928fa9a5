package backends

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestChoose(t *testing.T) {
	lone, local := Topology{Ranks: 1, Tasks: 1, Nodes: 1}, Topology{Ranks: 2, Tasks: 2, Nodes: 1, HoldsMPI: true}
	oneEach, twoEach := Topology{Ranks: 4, Tasks: 4, Nodes: 2, HoldsMPI: true}, Topology{Ranks: 4, Tasks: 2, Nodes: 2, HoldsMPI: true}
	gpus, spark, shared := oneEach, oneEach, oneEach
	gpus.OnGPU = true
	spark.OnGPU, spark.NoGPUDirect = true, "no GPUDirect"
	shared.OnGPU, shared.SharesGPUs = true, true

	rdma, rdmaGPUs, sparks := oneEach, gpus, spark
	sparks.Ring = true
	for _, top := range []*Topology{&oneEach, &twoEach, &local, &gpus, &shared} {
		top.NoVerbs = "n1 has no RDMA device"
	}
	brokenRing, tcpOnly, slingshot, switchedSparks := oneEach, rdmaGPUs, oneEach, spark
	brokenRing.Ring = true
	tcpOnly.NoRDMAForUCX = "UCX_TLS=tcp"
	slingshot.Slingshot = true
	slingshot.NoRDMAForUCX = "Slingshot"
	efa := func(nodes int) Topology {
		return Topology{Ranks: 8 * nodes, Tasks: nodes, Nodes: nodes, FewestOnNode: 8, OnGPU: true, Libfabric: true, NoVerbs: "EFA"}
	}

	for _, c := range []struct {
		asked  string // transport, nvlink backend and mode
		top    Topology
		broken string // what fails its trial: transports, or "direct" or "NAME-direct" on device memory; "NAME-idle" avoids RDMA
		want   string // inside, between and staged; empty for an error
		says   string
	}{
		{"auto", lone, "", "shm//", ""},
		{"mpi", lone, "", "//", ""},
		{"nixl", lone, "", "nixl//", ""},
		{"auto", local, "nixl", "shm//", ""},
		{"auto", Topology{Ranks: 2, Tasks: 2, Nodes: 2}, "", "/nixl/", ""},
		{"auto", oneEach, "", "shm/nixl/", ""},
		{"auto", oneEach, "nixl", "shm/mpi/", "passed over nixl, which did not start: broken"},
		{"auto", twoEach, "nixl", "", "mpi needs one rank per task"},
		{"auto//control", oneEach, "nixl", "", "mpi has no control plane"},
		{"nixl", oneEach, "nixl", "nixl/nixl/", ""}, // and fails when it is measured
		{"mpi", oneEach, "", "mpi/mpi/", ""},
		{"mpi", Topology{Ranks: 2, Tasks: 1, Nodes: 1}, "", "", "started by mpirun"},
		{"mpi", Topology{Ranks: 2, Tasks: 2, Nodes: 1, WhyNoMPI: "no MPI library"}, "", "", "did not join over MPI: no MPI library"},
		{"shm", oneEach, "", "", "--transport=shm cannot leave a node"},

		{"nixl/ipc", oneEach, "", "shm/nixl/", ""},
		{"auto/nixl", local, "", "nixl//", ""},
		{"auto/none", local, "", "nixl//", ""},
		{"auto/none", local, "nixl", "", "mpi cannot be made to go over the network"},
		{"shm/none", local, "", "", "cannot be made to go over the network"},
		{"mpi/nixl", oneEach, "", "", "cannot share a process with NIXL"},

		{"auto", gpus, "", "shm/nixl/", ""},
		{"auto", gpus, "direct", "shm/nixl/nixl", "a trial on device memory failed"},
		{"nixl", spark, "", "nixl/nixl/nixl", "no GPUDirect"},
		{"auto", gpus, "nixl", "shm/nccl/", "passed over nixl"},
		{"auto", gpus, "nixl nccl", "shm/mpi/mpi", "passed over nccl"},
		{"auto", shared, "nixl", "shm/mpi/mpi", "two ranks on one GPU"},
		{"nccl", oneEach, "", "", "needs --device=cuda"},

		{"auto", rdma, "nixl", "shm/verbs/", "passed over nixl"},
		{"auto", rdma, "nixl verbs", "shm/mpi/", "passed over verbs, which did not start"},
		{"verbs", oneEach, "", "", "port on each node, and n1 has no RDMA device"},
		{"verbs", rdmaGPUs, "", "verbs/verbs/", ""},
		{"verbs", rdmaGPUs, "direct", "verbs/verbs/verbs", "a trial on device memory failed"},
		{"verbs/nixl", spark, "", "nixl/verbs/verbs", "no GPUDirect"},
		{"verbs/nixl", rdmaGPUs, "direct", "nixl/verbs/nixl+verbs", "a trial on device memory failed"},
		{"verbs", tcpOnly, "", "verbs/verbs/", ""},
		{"nixl", tcpOnly, "", "nixl/nixl/nixl", "UCX_TLS=tcp"},
		{"auto", sparks, "", "shm/verbs/verbs", "no GPUDirect"},
		{"auto", brokenRing, "", "", "a ring needs verbs"},

		{"auto", rdmaGPUs, "", "shm/nixl/", ""},
		{"auto", rdmaGPUs, "nixl-direct", "shm/verbs/", "passed over nixl, which would be staged through host memory: a trial"},
		{"auto", rdmaGPUs, "direct", "shm/nixl/nixl", "passed over verbs, which would be staged"},
		{"auto", rdmaGPUs, "nixl-direct verbs", "shm/nixl/nixl", "passed over verbs, which did not start"},
		{"auto", switchedSparks, "", "shm/nixl/nixl", "no GPUDirect"},
		{"auto", tcpOnly, "", "shm/verbs/", "passed over nixl, which would not go by RDMA: UCX_TLS=tcp"},
		{"auto", tcpOnly, "direct", "shm/verbs/verbs", "would not go by RDMA"},
		{"auto", tcpOnly, "verbs", "shm/nccl/", "would not go by RDMA"},
		{"auto", tcpOnly, "verbs nccl-idle", "shm/nixl/nixl", "passed over nccl, which would not go by RDMA: idle"},
		{"auto", rdma, "nixl-idle", "shm/verbs/", "passed over nixl, which would not go by RDMA: idle"},
		{"auto", rdma, "nixl-idle verbs", "shm/nixl/", "passed over verbs"},
		{"auto", slingshot, "", "shm/mpi/", "would not go by RDMA: Slingshot"},

		{"auto", efa(32), "", "shm/nixl/", ""},
		{"auto", efa(33), "", "shm/nccl/", "needs 256 connections from one rank, and NIXL's LIBFABRIC backend allows only 255"},
		{"nixl", efa(32), "", "nixl/nixl/", ""},
		{"nixl", efa(33), "", "", "needs 263 connections"},
		{"auto//control", efa(16), "", "shm/nixl/", ""},
		{"nixl/ipc/control", efa(17), "", "", "needs 256 connections"},
		{"auto//elastic", efa(2), "", "", "nixl cannot run --mode=elastic on NIXL's LIBFABRIC backend"},
	} {
		asked, broken := strings.Split(c.asked+"//", "/"), strings.Fields(c.broken)
		control := asked[2] == "control"
		request := Request{Transport: asked[0], NVLinkBackend: asked[1], Reconnects: control}
		request.Needs = Needs{ControlPlane: control, Elastic: asked[2] == "elastic"}
		paths, notes, err := Choose(request, c.top, func(p Paths) (string, error) {
			brokenDirectly := c.broken == "direct" || slices.Contains(broken, p.Between+"-direct")
			if slices.ContainsFunc(broken, p.Uses) || brokenDirectly && p.Staged == "" {
				return "", errors.New("broken")
			}
			if slices.Contains(broken, p.Between+"-idle") {
				return "idle", nil
			}
			return "", nil
		})
		got, said := fmt.Sprintf("%s/%s/%s", paths.Inside, paths.Between, paths.Staged), strings.Join(notes, "\n")+paths.WhyStaged
		if err != nil {
			got, said = "", err.Error()
		}
		if got != c.want || !strings.Contains(said, c.says) || (said == "") != (c.says == "") {
			t.Errorf("%s on %+v, %q broken: got %q and %q, want %q and %q", c.asked, c.top, c.broken, got, said, c.want, c.says)
		}
	}
}

func TestNetworkOnlyNeverWidensUCXTransports(t *testing.T) {
	for given, want := range map[string]string{
		"":               "^sm,cuda_ipc",
		"^tcp":           "^tcp,sm,cuda_ipc",
		"rc,sm,cuda":     "rc,cuda_copy",
		"posix,tcp,self": "tcp,self",
		"sm,self":        "",
	} {
		if got, err := withoutLocalTransports(given); got != want || (err != nil) != (want == "") {
			t.Errorf("UCX_TLS=%s: got %q, %v; want %q", given, got, err, want)
		}
	}
}

func TestAllowsRDMA(t *testing.T) {
	for allowed, want := range map[string]bool{"": true, "rc_x,sm": true, "^tcp": true, "tcp,cuda_copy": false, "^ib": false} {
		if allowsRDMA(allowed) != want {
			t.Errorf("UCX_TLS=%s: want %v", allowed, want)
		}
	}
}

func TestAllowsRDMAPort(t *testing.T) {
	for devices, want := range map[string]bool{"": true, "all": true, "eth0,mlx5_0:1": true, "^eth0": true, "mlx5*": true, "eth0": false} {
		if allowsRDMAPort(devices) != want {
			t.Errorf("UCX_NET_DEVICES=%s: want %v", devices, want)
		}
	}
}
