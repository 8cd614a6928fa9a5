package config

// ModeDrill is for selftest alone. The case's Test names one of the drills, in
// which ranks judge what no measurement shows.
const ModeDrill = "drill"

// The drills.
const (
	DrillBarrier       = "barrier"
	DrillDisconnect    = "disconnect"
	DrillMasks         = "masks"
	DrillLeftovers     = "leftovers"
	DrillDestroyAtOnce = "destroy-at-once"
)
