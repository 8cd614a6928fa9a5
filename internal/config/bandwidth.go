package config

// The bytes that a Bandwidth can count, as the record names them.
const (
	Logical = "logical"
	OffRank = "off_rank"
	OffNode = "off_node"
)

// A Bandwidth is a floor for one of a record's bandwidths. The zero value is none.
type Bandwidth struct {
	Of          string
	GBPerSecond float64
}
