package ring

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func swapAddresses(a, b *Port) { a.IPv4, b.IPv4 = b.IPv4, a.IPv4 }

func TestMiscablingNamesHostsPortsAndTheFix(t *testing.T) {
	for name, c := range map[string]struct {
		spoil  func(Inventory)
		noRing bool
		want   []string
	}{
		"across domains": {spoil: func(v Inventory) { swapAddresses(&v[1].Ports[0], &v[1].Ports[2]) },
			want: []string{"n1 enp1s0f0np0 (domain 0) and n2 enP2p1s0f1np1 (domain 1)", "move that address"}},
		"a typing error": {spoil: func(v Inventory) { v[1].Ports[0].IPv4 = "10.0.9.1/24" },
			want: []string{"no partner for n1 enp1s0f0np0 (10.0.9.1/24) and n2 enp1s0f1np1 (10.0.1.2/24)"}},
		"a prefix that leaves the partner out": {spoil: func(v Inventory) { v[1].Ports[0].IPv4 = "10.0.1.1/31" }, want: []string{"no partner for n1 enp1s0f0np0"}},
		"one address twice":                    {spoil: func(v Inventory) { v[1].Ports[1].IPv4 = "10.0.0.1/24" }, want: []string{"n0 enp1s0f0np0 and n1 enp1s0f1np1 have the same address"}},
		"no prefix":                            {spoil: func(v Inventory) { v[3].Ports[2].IPv4 = "10.1.3.1" }, want: []string{"n3 enP2p1s0f0np0", "with its prefix"}},
		"a line": {spoil: func(v Inventory) {
			v[3].Ports[0].IPv4, v[3].Ports[2].IPv4, v[0].Ports[1].IPv4, v[0].Ports[3].IPv4 = "", "", "", ""
		}, want: []string{"open at n0 enp1s0f1np1 and n3 enp1s0f0np0"}},
		"one cable with one domain": {spoil: func(v Inventory) { v[3].Ports[2].IPv4, v[0].Ports[3].IPv4 = "", "" },
			want: []string{"n0 enp1s0f1np1 - n3 enp1s0f0np0 has no link in domain 1"}},
		"two rings": {spoil: func(v Inventory) {
			swapAddresses(&v[0].Ports[1], &v[2].Ports[1])
			swapAddresses(&v[0].Ports[3], &v[2].Ports[3])
		}, want: []string{"separate rings: n0 and n1 form one without n2 and n3", "n0 enp1s0f0np0 and n2 enp1s0f0np0"}},
		"a switch": {spoil: func(v Inventory) {
			for rank := range v {
				v[rank].Ports = []Port{{Netdev: sparkNetdevs[0], IPv4: fmt.Sprintf("10.0.0.%d/24", rank+1)}}
			}
		}, noRing: true, want: []string{"10.0.0.0/24, as on a switch"}},
		"routed rails": {spoil: func(v Inventory) {
			for rank := range v {
				v[rank].Ports = []Port{{Netdev: sparkNetdevs[0], IPv4: fmt.Sprintf("10.0.%d.0/31", rank)}}
			}
		}, noRing: true, want: []string{"no partner"}},
		"no cables": {spoil: func(v Inventory) {
			v[2].Ports = []Port{{Netdev: sparkNetdevs[0], State: "DOWN"}, {Netdev: sparkNetdevs[1], State: "DOWN"}}
		}, noRing: true, want: []string{"n2 enp1s0f0np0 and n2 enp1s0f1np1 are down"}},
		"no ports":      {spoil: func(v Inventory) { v[2].Ports = nil }, noRing: true, want: []string{"n2 has no RoCE port"}},
		"unknown names": {spoil: func(v Inventory) { v[2].Ports = []Port{{Netdev: "eth1", IPv4: "10.0.2.1/24"}} }, noRing: true, want: []string{"n2 eth1", "pci_address"}},
	} {
		inv := plainSite(4).inventory()
		c.spoil(inv)
		_, err := New(inv)
		if wantText(t, name, err, c.want...); errors.Is(err, ErrNoRing) != c.noRing {
			t.Errorf("%s: ErrNoRing is not %v for %v", name, c.noRing, err)
		}
	}
}

func TestPairsOnAnyPorts(t *testing.T) {
	for ports, want := range map[[2]int]string{{0, 0}: "1=0/2;0=0/2", {0, 1}: "1=0/2;0=1/3", {1, 1}: "1=1/3;0=1/3"} {
		p := planned(t, pair(ports[0], ports[1]))
		if p.PeerMaps() != want || len(p.Cables) != 1 || len(p.Flipped()) > 0 || p.Warnings != nil {
			t.Errorf("ports %v: got %s, flipped %v, %q", ports, p.PeerMaps(), p.Flipped(), p.Warnings)
		}
		// b12x is given only the devices that are up.
		variables := p.Variables()[1]
		if variables[mapsVariable] != "1=0/1;0=0/1" || variables[hcaVariable] != fmt.Sprintf("rocep1s0f%d,roceP2p1s0f%[1]d", ports[1]) {
			t.Errorf("ports %v: got %v", ports, variables)
		}
		for _, env := range []Env{{}, {Maps: want}, {Maps: "1=0/1;0=0/1"}} {
			if _, err := p.Check(everyRank(p, env)); err != nil {
				t.Errorf("ports %v with %+v: %v", ports, env, err)
			}
		}
	}
}

func TestPCIAddressesWinOverNames(t *testing.T) {
	s := plainSite(4)
	s.flipped[2] = true
	want := planned(t, s.inventory()).PeerMaps()
	for name, cards := range map[string][2]string{"a Spark": {"0000:01:00", "0002:01:00"}, "a server": {"3B:00", "0000:d8:00"}} {
		inv := s.inventory()
		for rank := range inv {
			for hca := range 4 {
				port := &inv[rank].Ports[hca]
				port.Netdev, port.Device, port.PCI = sparkNetdevs[3-hca], fmt.Sprint("mlx5_", hca), fmt.Sprintf("%s.%d", cards[hca/2], hca%2)
			}
			slices.Reverse(inv[rank].Ports)
			inv[rank].Ports = append(inv[rank].Ports, Port{Netdev: "enP7s7", IPv4: fmt.Sprintf("192.168.1.%d/24", rank+1), PCI: "0007:01:00.0"})
		}
		p := planned(t, inv)
		if p.PeerMaps() != want || p.Variables()[0][hcaVariable] != "mlx5_0,mlx5_1,mlx5_2,mlx5_3" {
			t.Errorf("%s: got %v", name, p.Variables()[0])
		}
		wantText(t, name, p.Warnings, "left out because they are not part of the ring: n0 enP7s7")
	}
}

func TestTwoNICsOfOnePortAreOneDomain(t *testing.T) {
	inv := plainSite(3).inventory()
	for rank, node := range inv {
		inv[rank].Ports = []Port{{Netdev: "a", PCI: "01:00.0", IPv4: node.Ports[0].IPv4}, {Netdev: "b", PCI: "02:00.0", IPv4: node.Ports[1].IPv4}}
	}
	if got := planned(t, inv).PeerMaps(); got != "1=0,2=1;0=1,2=0;0=0,1=1" {
		t.Errorf("got %s", got)
	}
}

func TestWarnings(t *testing.T) {
	for order, follows := range map[[4]int]bool{{0, 1, 2, 3}: true, {0, 3, 2, 1}: true, {0, 2, 1, 3}: false} {
		s := plainSite(4)
		s.order = order[:]
		if p := planned(t, s.inventory()); follows != (p.Warnings == nil) {
			t.Errorf("%v: %q", order, p.Warnings)
		} else if !follows {
			wantText(t, "rank order", p.Warnings, "launch in the order n0,n2,n1,n3")
		}
	}

	inv := plainSite(4).inventory()
	inv[0].Ports[0].MTU, inv[1].Ports[1].MTU = 9000, 1500
	for _, hca := range []int{0, 2} { // pulled, and so without addresses
		inv[2].Ports[hca], inv[3].Ports[hca+1] = Port{Netdev: sparkNetdevs[hca], State: "DOWN"}, Port{Netdev: sparkNetdevs[hca+1], State: "DOWN"}
	}
	wantText(t, "MTU and a pulled cable", planned(t, inv).Warnings, "n1 enp1s0f1np1 has 1500", "n2 enp1s0f0np0 - n3 enp1s0f1np1 is down")

	s := plainSite(3)
	s.domains = []int{0}
	wantText(t, "one domain", planned(t, s.inventory()).Warnings, "second domain is idle", "n0 enP2p1s0f0np0")
}

func TestTwoNeighboursAreAPairUnlessTheirOwnCableIsMisaddressed(t *testing.T) {
	inv := plainSite(4).inventory()[:2]
	p := planned(t, inv)
	if got := p.PeerMaps(); got != "1=0/2;0=1/3" {
		t.Errorf("the maps are %s", got)
	}
	wantText(t, "their other ports", p.Warnings, "left out", "n0 enp1s0f1np1", "n1 enP2p1s0f0np0")

	inv[0].Ports[2].IPv4 = "10.9.9.1/24"
	if _, err := New(inv); err == nil || !strings.Contains(err.Error(), "no partner for n0 enP2p1s0f0np0") {
		t.Errorf("with a mistyped address: %v", err)
	}
}
