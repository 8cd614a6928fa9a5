package ring

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"epbench/internal/lists"
)

// mostPorts bounds the work on a node that is no part of a ring.
const mostPorts = 64

// An End is a port with its position in the ring.
type End struct {
	Port
	Host   string
	Rank   int
	Domain int
	Number int // of the plug: 0 or 1

	subnet netip.Prefix
}

// Addr is the port's address. It is not valid if the port has none.
func (e End) Addr() netip.Addr { return e.subnet.Addr() }

// HCA is the port's index in a list of all four.
func (e End) HCA() int { return 2*e.Domain + e.Number }

func (e End) String() string { return e.Host + " " + e.Netdev }

func (e End) addressed() bool { return e.subnet.IsValid() }

func (e End) is(other End) bool { return e.Rank == other.Rank && e.HCA() == other.HCA() }

// meets reports whether each port is in the other's subnet.
func (e End) meets(other End) bool {
	return e.subnet.Contains(other.Addr()) && other.subnet.Contains(e.Addr())
}

var (
	pciPattern = regexp.MustCompile(`^(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}):([0-9a-f]{2})\.([0-7])$`)
	// udev spells a PCI address into a name, in decimal.
	namePattern = regexp.MustCompile(`^(?:en|roce)((?:P(\d+))?p(\d+)s(\d+)f(\d))(?:np\d+)?$`)
)

// A card is a PCI device, whose functions are its ports.
type card [3]int64

// sparkCards are the two PCI addresses at which a DGX Spark's NIC appears.
var sparkCards = []card{{0, 1, 0}, {2, 1, 0}}

// locate reads the PCI address, or failing that the names.
func (p Port) locate() (c card, function int, found bool) {
	fields, base := pciPattern.FindStringSubmatch(strings.ToLower(p.PCI)), 16
	for _, name := range []string{p.Netdev, p.Device} {
		if match := namePattern.FindStringSubmatch(name); fields == nil && match != nil {
			fields, base = match[1:], 10
		}
	}
	if fields == nil {
		return c, 0, false
	}
	for i := range c {
		c[i], _ = strconv.ParseInt(fields[1+i], base, 64) // domain 0 is left out
	}
	return c, int(fields[4][0] - '0'), true
}

func newEnd(node Node, rank int, port Port) (End, error) {
	e := End{Port: port, Host: node.Host, Rank: rank}
	if port.PCI != "" && !pciPattern.MatchString(strings.ToLower(port.PCI)) {
		return e, fmt.Errorf("%v: %q is not a PCI address such as 0000:01:00.1", e, port.PCI)
	}
	if match := namePattern.FindStringSubmatch(port.Netdev); port.Device == "" && match != nil {
		e.Device = "roce" + match[1]
	}
	e.Device = cmp.Or(e.Device, e.Netdev)
	if port.IPv4 == "" {
		return e, nil
	}
	var err error
	if e.subnet, err = netip.ParsePrefix(port.IPv4); err != nil || !e.Addr().Is4() {
		return e, fmt.Errorf("%v: %q is not an IPv4 address with its prefix, such as 10.0.0.1/24", e, port.IPv4)
	}
	return e, nil
}

// place gives a node's ports their domains and numbers, in order of HCA index.
// It also returns the addressed ports that are no part of the ring.
func place(inv Inventory, rank int) (placed, others []End, err error) {
	node := inv[rank]
	if len(node.Ports) > mostPorts {
		return nil, nil, noRing("%s has more than the limit of %d ports", node.Host, mostPorts)
	}
	cards := map[card][]End{}
	for _, port := range node.Ports {
		e, err := newEnd(node, rank, port)
		if err != nil {
			return nil, nil, err
		}
		if c, function, found := port.locate(); found && function < 2 {
			e.Number = function
			cards[c] = append(cards[c], e)
		} else if e.addressed() {
			others = append(others, e)
		}
	}
	domains := chooseCards(cards)
	for c, ends := range cards {
		if !slices.Contains(domains, c) {
			others = append(others, slices.DeleteFunc(ends, func(e End) bool { return !e.addressed() })...)
		}
	}
	if len(domains) > 2 {
		return nil, nil, noRing("%s has addresses on %d NICs, and a ring's node has one, seen in one or two PCIe domains", node.Host, len(domains))
	}
	for domain, c := range domains {
		for _, e := range cards[c] {
			e.Domain = domain
			placed = append(placed, e)
		}
	}
	// Two NICs of one port each can only be the two sides of one domain.
	if len(inv) > 2 && len(placed) == 2 && placed[0].HCA() == 0 && placed[1].HCA() == 2 && !slices.Equal(domains, sparkCards) {
		placed[1].Domain, placed[1].Number = 0, 1
	}
	slices.SortStableFunc(placed, func(a, b End) int { return cmp.Compare(a.HCA(), b.HCA()) })
	slices.SortFunc(others, func(a, b End) int { return cmp.Compare(a.Netdev, b.Netdev) })
	return placed, others, checkPlaces(node, placed, others)
}

// chooseCards returns the card of each domain.
func chooseCards(cards map[card][]End) []card {
	all := slices.SortedFunc(maps.Keys(cards), func(a, b card) int { return slices.Compare(a[:], b[:]) })
	inUse := lists.Filter(all, func(c card) bool { return slices.ContainsFunc(cards[c], End.addressed) })
	foreign := func(c card) bool { return !slices.Contains(sparkCards, c) }
	// Beside the ring's NIC, one more with a single port is for management.
	lone := lists.Filter(inUse, func(c card) bool { return foreign(c) && len(cards[c]) == 1 })
	if len(lone) == 1 && (len(inUse) > 2 || slices.ContainsFunc(inUse, func(c card) bool { return len(cards[c]) > 1 })) {
		notLone := func(c card) bool { return c != lone[0] }
		all, inUse = lists.Filter(all, notLone), lists.Filter(inUse, notLone)
	}
	switch {
	case !slices.ContainsFunc(inUse, foreign):
		return sparkCards
	case len(all) > 2:
		return inUse
	}
	return all
}

func checkPlaces(node Node, placed, others []End) error {
	for i := 1; i < len(placed); i++ {
		if placed[i].HCA() == placed[i-1].HCA() {
			return fmt.Errorf("%v and %s are one PCI function; keep one of them in the inventory", placed[i-1], placed[i].Netdev)
		}
	}
	switch {
	case slices.ContainsFunc(placed, End.addressed):
		return nil
	case len(placed) > 0 && len(lists.Filter(placed, End.Down)) == len(placed):
		return noRing("%s are down; check their cables", list(placed))
	case len(others) > 0:
		return noRing(`%v: neither a "pci_address" nor its name says which port of which domain it is`, others[0])
	}
	return noRing("%s has no RoCE port with an IPv4 address; give each cabled port one", node.Host)
}
