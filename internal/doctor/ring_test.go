package doctor

import (
	"fmt"
	"strings"
	"testing"

	"epbench/internal/host"
	"epbench/ring"
)

const fittingMaps = "1=0/2,2=0/3,3=1/3;0=1/3,2=0/2,3=0/3;0=1/2,1=1/3,3=0/2;0=0/2,1=1/2,2=1/3"

func (c cluster) with(env ring.Env) {
	for _, s := range c {
		s.Env = env
	}
}

func TestHealthyRing(t *testing.T) {
	for _, env := range []ring.Env{{}, {Ring: "1", Maps: fittingMaps}} {
		c := sparks(4, ringOfFour)
		c.with(env)
		if order := strings.Join(c.check(), " "); order != "n0 n1 n2 n3" {
			t.Errorf("the ring is %q", order)
		}
		wantFindings(t, c)
		const want = "[{e-hca0 n2 10.0.0.1 10.0.1.2 10.0.0.2} {e-hca3 n2 10.1.3.2 10.1.2.1 10.1.3.1}]"
		var routes []string
		for _, r := range c[0].routes {
			routes = append(routes, fmt.Sprintf("{%s %s %s %s %s}", r.Netdev, r.Peer, r.From, r.To, r.Via))
		}
		if got := fmt.Sprint(routes); got != want {
			t.Errorf("n0 needs the routes %s, want %s", got, want)
		}
	}
}

func TestFaultsOfARing(t *testing.T) {
	swap := func(s *survey, a, b int) { s.Ports[a].IPv4, s.Ports[b].IPv4 = s.Ports[b].IPv4, s.Ports[a].IPv4 }
	for want, spoil := range map[string]func(cluster){
		`n[0-2] error \(ring\): n1 is swapped in one domain only`: func(c cluster) { swap(c[1], 2, 3) },
		`n[12] error \(ring\): .*a link across domains`:           func(c cluster) { swap(c[1], 0, 2) },
		`n[12] error \(ring\): no partner for`:                    func(c cluster) { c[1].Ports[0].IPv4 = "10.9.9.1/24" },
		`n[01] warning \(ring\): n0 e-hca0 has MTU 9000 and n1`:   func(c cluster) { c[1].Ports[1].MTU = 4500 },
		`n[23] error \(ring\): the link .* is down at n2`:         func(c cluster) { c[2].Ports[0].State = "DOWN" },
		`n2 warning \(ring\): .*netdevs cannot be seen`:           func(c cluster) { c[2].Ports[0].IPv4 = "10.0.2.1" },
		`n. warning \(ring\): rank order does not follow`:         func(c cluster) { c[1], c[2] = c[2], c[1] },
		`n1 info \(counters\): .*7 out_of_sequence: a relay`:      func(c cluster) { c[1].NICs[0].Counters = host.Counters{"out_of_sequence": 7} },
		`n. error \(peer-maps\): 4 HCAs need a map`:               func(c cluster) { c.with(ring.Env{Ring: "1"}) },
		`n. error \(peer-maps\): .*quote the value`:               func(c cluster) { c.with(ring.Env{Maps: "1=0/2,2=0/3,3=1/3"}) },
		`n[013] error \(peer-maps\): .*by hca1, which faces n3`: func(c cluster) {
			c.with(ring.Env{Maps: strings.Replace(fittingMaps, "1=0/2", "1=1/2", 1)})
		},
		`n0 error \(peer-maps\): DSV41_ROCE_RING differs from that of n\[1-3\]`: func(c cluster) {
			c.with(ring.Env{Maps: fittingMaps})
			c[0].Env.Ring = "1"
		},
		`n. warning \(ring\): the second domain is idle`: func(c cluster) {
			for _, s := range c {
				s.Ports[2].IPv4, s.Ports[3].IPv4 = "", ""
			}
		},
		`n. error \(ring\): there are separate rings`: func(c cluster) {
			copy(c, sparks(4, func(node, domain, port int) string {
				return fmt.Sprintf("10.%d.%d.%d/24", domain, node/2*2+(node+port)%2, 1+port)
			}))
		},
	} {
		c := sparks(4, ringOfFour)
		spoil(c)
		c.check()
		wantFindings(t, c, want)
	}
}

func TestSparksWithOneCable(t *testing.T) {
	const spare = `n. info \(link\): hca[13] is DOWN, and seems to be spare`
	cabled := func(nodes, subnets int) cluster {
		return sparks(nodes, func(node, domain, port int) string {
			if port == 1 {
				return ""
			}
			return fmt.Sprintf("10.%d.%d.%d/24", domain, node%subnets, 1+node)
		})
	}
	pair, apart, onSwitch, asking := cabled(2, 1), cabled(2, 2), cabled(4, 1), cabled(4, 1)
	asking.with(ring.Env{Ring: "1"})
	for _, c := range []cluster{pair, apart, onSwitch, asking} {
		c.check()
	}
	wantFindings(t, pair, spare)
	wantFindings(t, apart, spare, `n. warning \(ring\): .*no partner`)
	wantFindings(t, onSwitch, spare, `n. info \(ring\): the fabric is assumed to be switched`)
	wantFindings(t, asking, spare, `n. error \(ring\): .*as on a switch`)
}

// Their subnets, one for each rack, would be a miscabled ring on Sparks.
func TestServersWithASparksPCIAddressesAreNotHeldToARing(t *testing.T) {
	c := sparks(4, func(node, domain, port int) string {
		return fmt.Sprintf("10.%d.%d.%d/24", 2*domain+port, node/2, 1+node)
	})
	for _, s := range c {
		s.GPUs = healthy(s.Host).GPUs
	}
	c.check()
	wantFindings(t, c, `n. info \(ring\): the fabric is assumed to be switched`)
}
