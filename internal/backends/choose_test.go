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
	brokenRing, tcpOnly, emulated := oneEach, rdmaGPUs, rdmaGPUs
	brokenRing.Ring, tcpOnly.NoRDMAForUCX, emulated.Emulated = true, "UCX_TLS=tcp", true

	for _, c := range []struct {
		asked  string // transport, nvlink backend and mode
		top    Topology
		broken string // what fails its trial: transports, or "direct" for NIXL on device memory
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
		{"auto", twoEach, "nixl", "", "mpi needs one rank a task"},
		{"auto//control", oneEach, "nixl", "", "mpi has no control plane"},
		{"nixl", oneEach, "nixl", "nixl/nixl/", ""}, // and fails when it is measured
		{"mpi", oneEach, "", "mpi/mpi/", ""},
		{"mpi", Topology{Ranks: 2, Tasks: 1, Nodes: 1}, "", "", "started by mpirun"},
		{"mpi", Topology{Ranks: 2, Tasks: 2, Nodes: 1, WhyNoMPI: "no MPI library"}, "", "", "these are not: no MPI library"},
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
		{"verbs/nixl", emulated, "", "nixl/verbs/nixl+verbs", "emulated GPU"},
		{"verbs", tcpOnly, "", "verbs/verbs/", ""},
		{"nixl", tcpOnly, "", "nixl/nixl/nixl", "UCX_TLS=tcp"},
		{"auto", sparks, "", "shm/verbs/verbs", "no GPUDirect"},
		{"auto", brokenRing, "", "", "a ring needs verbs"},
	} {
		asked, broken := strings.Split(c.asked+"//", "/"), strings.Fields(c.broken)
		paths, notes, err := Choose(Request{asked[0], asked[1], Needs{ControlPlane: asked[2] == "control"}}, c.top, func(p Paths) error {
			if slices.ContainsFunc(broken, p.Uses) || c.broken == "direct" && p.Staged == "" {
				return errors.New("broken")
			}
			return nil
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
