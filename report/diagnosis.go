package report

// A Diagnosis says where a step's time goes and who holds it up. It comes from
// extra steps after the timed ones.
type Diagnosis struct {
	Steps int `json:"steps"`
	// Halves are means over ranks.
	Halves
	Waits Waits `json:"waits"`
	// Descheduled is the greatest share of those steps that a rank spent waiting
	// for its core. Such noise can hide a culprit.
	Descheduled float64 `json:"descheduled"`
	// DescheduledRank is that rank, unless none waited.
	DescheduledRank *int `json:"descheduled_rank,omitempty"`
	// Blame is nil unless a rank or a link stands clear of the noise.
	Blame *Blame `json:"blame"`
}

// Halves has a split for each half that the mode times.
type Halves struct {
	Dispatch *Split `json:"dispatch_us,omitempty"`
	Combine  *Split `json:"combine_us,omitempty"`
}

// A Split is where one half's time goes, in microseconds. A rank's figures are
// medians over steps.
type Split struct {
	// Counting is all the host's own work, such as counting and placing rows.
	Counting float64 `json:"counting"`
	// Kernels include the stores to, and loads from, peers that are mapped.
	Kernels float64 `json:"kernels"`
	// Transfer is time in the transport, up to what its bytes take when all ranks
	// start together. Waiting is the rest of the time there.
	Transfer float64 `json:"transfer"`
	Waiting  float64 `json:"waiting"`
	// Bare is no part of the half: it is the time to move its off-rank bytes over
	// the same transports, and do nothing else.
	Bare float64 `json:"bare"`
}

// Waits is who waited for whom.
type Waits struct {
	// RanksPerCell is 1 up to 64 ranks. Beyond that, row or column i stands for
	// that many ranks from i*RanksPerCell on, and a cell is its pairs' longest.
	RanksPerCell int `json:"ranks_per_cell"`
	// Micros[i][j] is how long rank i, having posted its own sends, went without
	// rank j's signal in a median step. A rank's waits overlap.
	Micros [][]float64 `json:"us"`
}

// The values of Blame.Cause.
const (
	CauseLate       = "late"
	CauseOverloaded = "overloaded"
	CauseSlowLink   = "slow_link"
)

// Blame names what holds steps up. Its Rank is the record's Straggler.
type Blame struct {
	Cause string `json:"cause"`
	Rank  int    `json:"rank"`
	// Link is the slowest of the rank's links, for CauseSlowLink.
	Link     *Link  `json:"link,omitempty"`
	Sentence string `json:"sentence"`
}

// A Link is the way from one rank to another.
type Link struct {
	From int `json:"from"`
	To   int `json:"to"`
}
