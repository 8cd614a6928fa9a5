package engine

// Buffers is all that verification sees of an engine. None of it is timed.
//
// Only the last step of a batch is checked. So an engine must make sure that data left by an earlier step
// cannot be mistaken for the last step's, for example by reading the earlier steps' rows at another
// offset.
type Buffers interface {
	// SetToken gives one of the rank's tokens its BF16 values.
	SetToken(token int, row []uint16) error
	// Poison overwrites everything that a step is meant to write. No peer may be in a step.
	Poison() error

	// Received lists the rows that the latest dispatch gave this rank's experts, in any order.
	Received() ([]Arrival, error)
	// ReadRow copies out a received row, as its dtype's device.Format lays it out.
	ReadRow(a Arrival, channels, scales []byte) error

	// Places is the number of places for experts' outputs, and SetOutput fills one.
	Places() int64
	SetOutput(place int64, row []uint16) error
	// Combined copies out the latest combine's result for a token.
	Combined(token int, into []uint16) error

	// CorruptRow and CorruptCombined flip one bit, for --inject=corrupt.
	CorruptRow(a Arrival) error
	CorruptCombined(token int) error
}

// The special values of an Arrival's Source, Token and Slot.
const (
	// Unknown says that the engine cannot tell. A row with an unknown token is identified by its content.
	Unknown = -1
	// Invalid is the Token of a row that the engine itself knows to be stale or unclaimed.
	Invalid = -2
)

// An Arrival is a row that one expert received.
type Arrival struct {
	Expert int
	// Source is the rank that sent the row, Token its token there, and Slot which of
	// that token's picks it answers. An engine that gives the Token gives the Source too.
	Source, Token, Slot int
	// Weight is the pick's, if HasWeight says that it travelled with the row.
	Weight    float32
	HasWeight bool
	// Row is the engine's own handle, for ReadRow.
	Row int64
	// Place is where the expert's output goes, for the next combine that ends a batch.
	Place int64
}

// PrequantisedInput is for Buffers that take the dtypes which are quantised before dispatch.
type PrequantisedInput interface {
	// SetQuantised replaces SetToken for those dtypes. The bytes are laid out as ReadRow must return them.
	SetQuantised(token int, channels, scales []byte) error
}

// Participation is for Buffers whose steps may leave ranks out.
type Participation interface {
	// TookPart says whether a rank had a part in the latest dispatch, and in the latest combine.
	TookPart(rank int) (inDispatch, inCombine bool)
}

// An OutputLocator knows where its peers keep their outputs for this rank. With
// other Buffers, the ranks have to tell each other after the step.
type OutputLocator interface {
	// FirstOutput is the place on a rank of the first output that the latest combine
	// took from there. The others follow it, sorted by expert and then by pick.
	FirstOutput(rank int) int64
}

// A TermReader can show the terms of a sum, so that the checker can name the wrong one.
type TermReader interface {
	// ReadTerm returns one channel of the row that the latest combine added for a pick:
	// the expert's output under LL, and its rank's partial sum under HT.
	ReadTerm(pick, channel int) (value uint16, found bool, err error)
}

// An OutputRepeater can fill its places in bulk. A layout that is padded by expert has too many to fill
// one by one.
type OutputRepeater interface {
	// RepeatOutputs copies to each place p the output that was set for place p % period.
	RepeatOutputs(period int64) error
}

// Arithmetic is for Buffers whose combine may differ from the reference's.
type Arithmetic interface {
	Weighting() Weighting
	// Roundings is 0 if the sums are the reference's, bit for bit. Otherwise it is the most times
	// that a term, or a sum that holds it, is rounded to BF16. All ranks give the same.
	Roundings() int
	// SetWeights replaces this rank's weights in a routing.
	SetWeights(routing int, weights []float32) error
}

// A Weighting says who multiplies the experts' outputs by their weights.
type Weighting int

const (
	// WeightedByEngine is a combine that takes each pick's output as the expert made it.
	WeightedByEngine Weighting = iota
	// WeightedByPick is a combine that only adds. Each pick's place must hold its weighted output.
	WeightedByPick
	// WeightedByRank only adds too. A token's picks on one rank share a place, which must hold their weighted sum.
	WeightedByRank
)
