package systest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"epbench/internal/testenv"
	"epbench/report"
)

// A pciTree is the folder of a made-up sysfs. Each emulated GPU is under a
// switch of its own.
type pciTree struct {
	t    *testing.T
	root string
}

func newPCITree(t *testing.T) pciTree {
	tree := pciTree{t, t.TempDir()}
	for gpu := range standInBuses {
		tree.link("bus/pci/devices/"+filepath.Base(switchPort(gpu, 0)), switchPort(gpu, 0))
	}
	return tree
}

// switchPort is the folder of a device on a GPU's switch. The GPU is on port 0.
func switchPort(gpu, port int) string {
	bus := standInBuses[gpu]
	return fmt.Sprintf("devices/pci0000:%02x/0000:%02[1]x:01.0/0000:%02x:00.0/0000:%02x:%02x.0/0000:%02x:00.0", bus-3, bus-2, bus-1, port, bus+port)
}

func (p pciTree) folder(name string) string {
	path := filepath.Join(p.root, name)
	check(p.t, os.MkdirAll(path, 0o755))
	return path
}

func (p pciTree) write(folder, name, text string) {
	check(p.t, os.WriteFile(filepath.Join(p.folder(folder), name), []byte(text+"\n"), 0o644))
}

func (p pciTree) link(name, target string) {
	check(p.t, os.Symlink(p.folder(target), filepath.Join(p.folder(filepath.Dir(name)), filepath.Base(name))))
}

// addNICs puts active NICs beside a GPU.
func (p pciTree) addNICs(gpu int, names ...string) {
	for i, name := range names {
		device := switchPort(gpu, i+1)
		folder := device + "/infiniband/" + name
		p.write(folder+"/ports/1", "state", "4: ACTIVE")
		p.write(folder+"/ports/1", "rate", "400 Gb/sec (4X NDR)")
		p.write(folder+"/ports/1", "link_layer", "InfiniBand")
		p.link(folder+"/device", device)
		p.link("class/infiniband/"+name, folder)
	}
}

// threeNICs is a flag for a node where GPU 0 has one NIC and GPU 1 has two,
// whose names say nothing of their places.
func threeNICs(t *testing.T) string {
	tree := newPCITree(t)
	tree.addNICs(0, "zeta")
	tree.addNICs(1, "alpha", "beta")
	return "--sysfs=" + tree.root
}

func nicsByRank(r report.Record) string {
	var all [][]string
	for _, rank := range r.Ranks {
		all = append(all, rank.NICs)
	}
	return fmt.Sprint(all)
}

func TestNICPairing(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	sysfs := threeNICs(t)
	for _, test := range []struct{ name, visible, flags, nics, forNCCL string }{
		{"nearest", "1,0", "--discover-nics", "[alpha beta zeta]", "=alpha:1,beta:1,zeta:1"},
		{"by hand", "1,0", "--nic=zeta,beta", "[zeta beta]", "=zeta:1,beta:1"},
		{"one for all", "1,0", "--nic=beta --discover-nics", "[beta]", "=beta:1"},
	} {
		parallel(t, test.name, func(t *testing.T) {
			table, r := alone.onGPUs(t, "CUDA_VISIBLE_DEVICES="+test.visible).tableAndRecord(t, small, brief, sysfs, "--transport=nccl --verbose", test.flags)
			equal(t, "the ranks' NICs", nicsByRank(r), "["+test.nics+" "+test.nics+"]")
			matches(t, table, `rank  0 .*, NIC .* \(NCCL chooses among them\)`)
			equal(t, "rank 0's NCCL_IB_HCA", r.System.Settings["NCCL_IB_HCA"], test.forNCCL)
		})
	}
	for flag, want := range map[string]struct{ pairing, header string }{
		"--discover-nics": {"[[alpha beta] [zeta]]", `alpha beta \(same switch\)`},
		"--nic=zeta,beta": {"[[zeta] [beta]]", `zeta \(named by --nic\)`},
	} {
		parallel(t, "each rank's own with "+flag, func(t *testing.T) {
			table, r := alone.onGPUs(t, "CUDA_VISIBLE_DEVICES=1,0").tableAndRecord(t, small, brief, sysfs, flag, "--verbose")
			equal(t, "the pairing", nicsByRank(r), want.pairing)
			matches(t, table, `rank  0 .*, NIC `+want.header)
		})
	}
	parallel(t, "spread over equally near ones", func(t *testing.T) {
		r := only(t, alone.onGPUs(t, "CUDA_VISIBLE_DEVICES=1").measure(t, small, brief, sysfs, "--discover-nics --num-processes=2"))
		equal(t, "the pairing", nicsByRank(r), "[[alpha] [beta]]")
	})
	parallel(t, "not asked for", func(t *testing.T) {
		r := only(t, onTwoGPUs(t, "NCCL_IB_HCA=mine").measure(t, small, brief, sysfs, "--transport=nccl"))
		equal(t, "the pairing", nicsByRank(r), "[[] []]")
		equal(t, "NCCL_IB_HCA", r.System.Settings["NCCL_IB_HCA"], "mine")
	})
}

func TestNICPairingReachesUCX(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	// The pairing replaces UCX_NET_DEVICES, so only a namespace keeps UCX off the network.
	c := onTwoGPUs(t, "EPBENCH_NIXL_LIB="+testenv.NIXL(t)).within(unshare(t, "--net", "PATH=$PATH:/usr/sbin:/sbin ip link set lo up")...)
	j := c.run(t, small, brief, threeNICs(t), "--transport=nixl --discover-nics")
	// The NICs do not exist, and UCX says so.
	matches(t, j.stderr(), `rank 0\b.*'zeta:1'`)
	matches(t, j.stderr(), `rank 1\b.*'alpha:1'.*'beta:1'`)
}

func TestNICPairingReachesTheLibraries(t *testing.T) {
	t.Parallel()
	flags := threeNICs(t) + " --nic=zeta,beta --num-processes=2"
	parallel(t, "NIXL EP gets the GPU's own device", func(t *testing.T) {
		r := only(t, withNIXLEP(t, "CUDA_VISIBLE_DEVICES=1,0").measure(t, smallForNIXL, brief, flags))
		equal(t, "rank 0's UCX_NET_DEVICES", r.System.Settings["UCX_NET_DEVICES"], "zeta:1,cuda0-zeta:1")
	})
	// The stand-in for V2 fails unless all ranks have the same list.
	for api, want := range map[string]string{"v1": "[[zeta] [beta]]", "v2": "[[zeta beta] [zeta beta]]"} {
		parallel(t, "DeepEP "+api, func(t *testing.T) {
			r := only(t, withLibraries(t, api).measure(t, libraryShape, flags, "--engine=deepep --protocol=ht --tokens=2"))
			equal(t, "the ranks' NICs", nicsByRank(r), want)
		})
	}
}

func TestNICsThatAreNotThere(t *testing.T) {
	t.Parallel()
	onTwoGPUs(t).run(t, small, threeNICs(t), "--nic=zeta,omega").wantRefusal(`--nic names "omega".*zeta`)
	r := only(t, onTwoGPUs(t).measure(t, small, brief, "--discover-nics --sysfs="+newPCITree(t).root))
	equal(t, "the pairing", nicsByRank(r), "[[] []]")
	matches(t, strings.Join(r.Warnings, "\n"), "--discover-nics leaves the choice to the libraries: no RDMA device")
}

func TestRanksArePinnedNearTheirGPUs(t *testing.T) {
	t.Parallel()
	var allowed unix.CPUSet
	check(t, unix.SchedGetaffinity(0, &allowed))
	var cpus []string
	for cpu := 0; len(cpus) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, fmt.Sprint(cpu))
		}
	}
	if len(cpus) < 2 {
		t.Skip("needs two CPUs")
	}
	// The reverse of how ranks would be seated anyway.
	want := []string{cpus[len(cpus)-1], cpus[0]}
	tree := newPCITree(t)
	for gpu, cpu := range want {
		tree.write(switchPort(gpu, 0), "local_cpulist", cpu)
	}
	r := only(t, onTwoGPUs(t).measure(t, small, brief, "--sysfs="+tree.root))
	equal(t, "the ranks' CPUs", r.Ranks[0].CPUs+" "+r.Ranks[1].CPUs, strings.Join(want, " "))

	// The kernel must agree with the record. A hung GPU keeps the ranks there to look at.
	j := onTwoGPUs(t, "FAKE_GPU_FAULTS=hang").start(t, small, noTimeout, "--sysfs="+tree.root)
	j.until("both ranks to be pinned", func() bool {
		pinned := 0
		for _, p := range j.processes() {
			if p.rank >= 0 && strings.Contains(readText("/proc", fmt.Sprint(p.pid), "status"), "Cpus_allowed_list:\t"+want[p.rank]+"\n") {
				pinned++
			}
		}
		return pinned == 2
	})
}

// A container lists its host's NICs whether or not it was given them.
func TestRDMAThatUCXCannotUseIsNamed(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	r := only(t, onTwoNodes(t, "UCX_TLS=tcp").measure(t, small, brief, threeNICs(t)))
	matches(t, warningsOf(r), `NIXL goes over TCP although a has RDMA ports: UCX_TLS=tcp`)
}

func TestNICsThatSteerNothingAreNamed(t *testing.T) {
	t.Parallel()
	matches(t, warningsOf(only(t, alone.measure(t, small, brief, threeNICs(t), "--nic=zeta"))), "the choice of NICs has no effect")
}
