package ring_test

import (
	"fmt"
	"log"
	"strings"

	"epbench/ring"
)

// threeNodes is what `epbench ring inventory` prints, cut to the addresses. Each subnet is one link.
const threeNodes = `{
	"a": {"ports": {
		"enp1s0f0np0":   {"ipv4": "10.0.0.1/24"}, "enp1s0f1np1":   {"ipv4": "10.0.2.2/24"},
		"enP2p1s0f0np0": {"ipv4": "10.1.0.1/24"}, "enP2p1s0f1np1": {"ipv4": "10.1.2.2/24"}}},
	"b": {"ports": {
		"enp1s0f0np0":   {"ipv4": "10.0.2.1/24"}, "enp1s0f1np1":   {"ipv4": "10.0.1.2/24"},
		"enP2p1s0f0np0": {"ipv4": "10.1.2.1/24"}, "enP2p1s0f1np1": {"ipv4": "10.1.1.2/24"}}},
	"c": {"ports": {
		"enp1s0f0np0":   {"ipv4": "10.0.1.1/24"}, "enp1s0f1np1":   {"ipv4": "10.0.0.2/24"},
		"enP2p1s0f0np0": {"ipv4": "10.1.1.1/24"}, "enP2p1s0f1np1": {"ipv4": "10.1.0.2/24"}}}
}`

// The addresses alone give the order of the cables, the paths and the peer maps.
func Example() {
	inventory, err := ring.ReadInventory(strings.NewReader(threeNodes))
	if err != nil {
		log.Fatal(err)
	}
	plan, err := ring.New(inventory)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("order:", plan.RingOrder())
	for _, path := range plan.Paths(0, 2) {
		fmt.Println("path:", path.From().Addr(), "to", path.To().Addr())
	}
	fmt.Println("peer maps:", plan.PeerMaps())
	// Output:
	// order: [a c b]
	// path: 10.0.0.1 to 10.0.0.2
	// path: 10.1.0.1 to 10.1.0.2
	// peer maps: 1=1/3,2=0/2;0=0/2,2=1/3;0=1/3,1=0/2
}

// Rank 0 of three finds the HCAs that lead to each peer. A real program gets its Env from ReadEnv.
func ExampleEnv_PeerMap() {
	env := ring.Env{Maps: "1=1/3,2=0/2;0=0/2,2=1/3;0=1/3,1=0/2"}
	hcas, err := env.PeerMap(3, 0, 4)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("to rank 1:", hcas[1])
	fmt.Println("to rank 2:", hcas[2])
	// Output:
	// to rank 1: [1 3]
	// to rank 2: [0 2]
}
