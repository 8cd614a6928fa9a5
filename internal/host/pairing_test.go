package host

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// expectPairs takes each rank's NICs joined by "+", and the distances in order
// with repeats left out.
func (s madeSysfs) expectPairs(gpus []string, want string, wantDistances ...string) {
	s.t.Helper()
	pairings, err := PairNICs(s.root, gpus)
	s.check(err)
	var nics, distances []string
	for _, p := range pairings {
		nics, distances = append(nics, strings.Join(p.NICs, "+")), append(distances, p.Distance)
	}
	if got := strings.Join(nics, " "); got != want || !slices.Equal(slices.Compact(distances), wantDistances) {
		s.t.Errorf("got %v\nwant %s, %q", pairings, want, wantDistances)
	}
}

func TestPairingOnDGXH100(t *testing.T) {
	s := makeSysfs(t)
	var gpus []string
	for i := range 8 {
		gpus = append(gpus, s.device(underSwitch(0x10+0x10*i, 1), i/4))
		s.nic(fmt.Sprint("n", i), underSwitch(0x10+0x10*i, 0), i/4, madeNDR)
	}
	s.nic("storage0", "pci0000:a0/0000:a0:01.0/0000:a1:00.0", 0, madeNDR)
	s.nic("storage1", "pci0000:b0/0000:b0:01.0/0000:b1:00.0", 1, madeNDR)
	s.nic("inband", "pci0000:b0/0000:b0:01.0/0000:b1:00.1", 1, madeRoCE)
	s.expectPairs(gpus, "n0 n1 n2 n3 n4 n5 n6 n7", "same switch")
	s.expectPairs([]string{gpus[6], gpus[1], gpus[1]}, "n6 n1 n1", "same switch")

	s.nic("n7", underSwitch(0x80, 0), 1, madeDown)
	s.expectPairs(gpus, "n0 n1 n2 n3 n4 n5 n6 n4", "same switch", "same NUMA node")
}

func TestPairingOnP5(t *testing.T) {
	s := makeSysfs(t)
	var gpus, want []string
	for i := range 8 {
		gpus = append(gpus, s.device(underSwitch(0x44+0x11*i, 4), i/4))
		for port := range 4 {
			s.nic(fmt.Sprint("e", 4*i+port), underSwitch(0x44+0x11*i, port), i/4, madeEFA)
		}
		want = append(want, fmt.Sprintf("e%d+e%d+e%d+e%d", 4*i, 4*i+1, 4*i+2, 4*i+3))
	}
	s.nic("faster", "pci0000:00/0000:00:04.0", 0, madeRoCE)
	s.expectPairs(gpus, strings.Join(want, " "), "same switch")
	s.expectPairs([]string{gpus[0], gpus[0]}, "e0+e1 e2+e3", "same switch")
}

func TestPairingOnP4d(t *testing.T) {
	s := makeSysfs(t)
	var gpus []string
	for i, bus := range []string{"10", "20", "90", "a0"} {
		slot := "pci0000:" + bus + "/0000:" + bus
		s.nic(fmt.Sprint("e", i), slot+":1b.0", i/2, madeEFA)
		gpus = append(gpus, s.device(slot+":1c.0", i/2), s.device(slot+":1d.0", i/2))
	}
	s.expectPairs(gpus, "e0 e0 e1 e1 e2 e2 e3 e3", "same host bridge")
}

func TestPairingOnSpark(t *testing.T) {
	s := makeSysfs(t)
	for _, domain := range []string{"0", "2"} {
		path := strings.ReplaceAll("pci000D:00/000D:00:00.0/000D:01:00.", "D", domain)
		s.nic("d"+domain+"f0", path+"0", -1, madeDown)
		s.nic("d"+domain+"f1", path+"1", -1, madeRoCE)
	}
	s.expectPairs([]string{s.device("pci000f:00/000f:00:00.0/000f:01:00.0", -1)}, "d0f1+d2f1", "elsewhere")
}

func TestPairingOnHyperV(t *testing.T) {
	s := makeSysfs(t)
	onVMBus := func(domain int) string {
		return fmt.Sprintf("LNXSYSTM:00/LNXSYBUS:00/ACPI0004:00/VMBUS:00/%08x-0001-0000/pci%04x:00/%04x:00:00.0", domain, domain, domain)
	}
	var gpus []string
	for i := range 8 {
		gpus = append(gpus, s.device(onVMBus(1+i), i/4))
		s.nic(fmt.Sprint("n", i), onVMBus(0x101+i), i/4, madeNDR)
	}
	s.nic("frontend", onVMBus(0x20), 0, madeRoCE)
	s.expectPairs(gpus, "n0 n1 n2 n3 n4 n5 n6 n7", "same NUMA node")
	slices.Reverse(gpus)
	s.expectPairs(gpus, "n7 n6 n5 n4 n3 n2 n1 n0", "same NUMA node")
}

func TestPairingOnOneFlatBus(t *testing.T) {
	s := makeSysfs(t)
	var gpus []string
	for i := range 4 {
		gpus = append(gpus, s.device(fmt.Sprintf("pci0000:00/0000:00:1%d.0", i), i/2))
		s.nic(fmt.Sprint("n", i), fmt.Sprintf("pci0000:00/0000:00:0%d.0", i), i%2, madeNDR)
	}
	s.expectPairs(gpus, "n0 n2 n1 n3", "same host bridge")
	s.expectPairs([]string{""}, "n0+n1+n2+n3", "no GPU")
	s.expectPairs([]string{"", "", ""}, "n0 n1 n2+n3", "no GPU")
	s.expectPairs(make([]string, 6), "n0 n0 n1 n1 n2 n3", "no GPU")
	s.expectPairs([]string{"", gpus[0], gpus[1], "0000:ee:00.0"}, "n1 n0 n2 n3", "no GPU", "same host bridge", "unknown")
	s.expectPairs(nil, "")
}

func TestPairingPrefersTheInnerSwitch(t *testing.T) {
	s := makeSysfs(t)
	inner := underSwitch(0x10, 1)
	gpus := []string{s.device(underSwitch(0x10, 0), 0), s.device(inner+"/0000:20:00.0/0000:21:00.0", 0)}
	s.nic("inner", inner+"/0000:20:01.0/0000:22:00.0", 0, madeNDR)
	s.nic("outer", underSwitch(0x10, 20), 0, madeNDR)
	s.expectPairs(gpus, "outer inner", "same switch")
	s.expectPairs(gpus[1:], "inner", "same switch")
}

func TestPairingUsesLesserNICsOnlyWhenAlone(t *testing.T) {
	s := makeSysfs(t)
	gpus := []string{s.device(underSwitch(0x10, 0), 0)}
	s.nic("soft", "virtual", 0, madeRoCE)
	s.expectPairs(gpus, "soft", "elsewhere")
	s.nic("management", underSwitch(0x10, 1), 0, madeDown, madeSlow)
	s.expectPairs(gpus, "management:2", "same switch")
	s.nic("fabric", underSwitch(0x80, 0), 1, madeRoCE)
	s.expectPairs(gpus, "fabric", "elsewhere")
}

func TestPairingNeedsAnActiveNIC(t *testing.T) {
	s := makeSysfs(t)
	for _, want := range []string{"no RDMA device", "n0 is DOWN"} {
		if _, err := PairNICs(s.root, []string{""}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		s.nic("n0", underSwitch(0x10, 0), 0, madeDown)
	}
}
