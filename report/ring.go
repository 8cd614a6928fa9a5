package report

// A Ring is what the ring mode finds, besides the record's Paths and Ports. A record has
// one even if its status is failed, as long as some paths could be tried.
type Ring struct {
	// Order lists the hosts clockwise, and Flipped those whose clockwise port is port 1.
	Order   []string `json:"ring_order"`
	Flipped []string `json:"flipped"`
	// Cables[i] leaves Order[i] clockwise. A pair has one.
	Cables []Cable `json:"cables"`
	// Relays are the faults of forwarded paths whose cables are sound.
	Relays []Relay `json:"relays"`
	// Loads has an entry for each size.
	Loads []RingLoad `json:"loads"`
}

// The verdicts on a cable and its links, from best to worst.
const (
	VerdictOK       = "ok"
	VerdictSlow     = "slow"
	VerdictUnstable = "unstable" // it lost its carrier, and got it back in time
	VerdictWrong    = "wrong"    // data arrived damaged
	VerdictFailed   = "failed"   // it has a carrier, and no writes pass
	VerdictMiswired = "miswired" // the plugs do not match the addresses
	VerdictDown     = "down"
)

// VerdictForwarding is for a Relay that passes nothing on. One may also be slow or wrong.
const VerdictForwarding = "forwarding"

// A Cable joins two hosts. Its verdict is the worst of its links'.
type Cable struct {
	From    string      `json:"from"`
	To      string      `json:"to"`
	Verdict string      `json:"verdict"`
	Links   []CableLink `json:"links"`
}

// A CableLink is a cable in one PCIe domain.
type CableLink struct {
	Domain   int    `json:"domain"`
	FromPort string `json:"from_port"` // a netdev
	ToPort   string `json:"to_port"`
	// Paths counts the directed paths across it, and Failed those that did.
	Paths   int    `json:"paths"`
	Failed  int    `json:"failed"`
	Verdict string `json:"verdict"`
	// Message names the hosts and ports, and the fix. It is empty for VerdictOK.
	Message string `json:"message,omitempty"`
}

// A Relay names the hosts that are to blame for forwarded paths.
type Relay struct {
	Hosts   []string `json:"hosts"`
	Verdict string   `json:"verdict"`
	Message string   `json:"message"`
}

// RingPath is the part of a Path that only a ring has.
type RingPath struct {
	RemoteDevice string `json:"remote_device,omitempty"`
	// Via lists the hosts that forward, with commas.
	Via string `json:"via,omitempty"`
	// TwoWayGbitPerSecond is the sum of both directions, when both run.
	TwoWayGbitPerSecond float64 `json:"two_way_gbit_per_s,omitempty"`
	// AllAtOnceGbitPerSecond is this direction's, when every path runs.
	AllAtOnceGbitPerSecond float64 `json:"all_at_once_gbit_per_s,omitempty"`
}

// A RingLoad is the whole ring at work on messages of one size.
type RingLoad struct {
	Size int64 `json:"size"`
	// AllAtOnceGbitPerSecond is the sum over the paths that work.
	AllAtOnceGbitPerSecond float64 `json:"all_at_once_gbit_per_s"`
	// AllReduceMicros is over steps, of each step's slowest rank. It needs every path.
	AllReduceMicros *Summary `json:"all_reduce_us,omitempty"`
}
