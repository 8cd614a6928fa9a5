package device

// DType is the form in which a token is dispatched.
type DType int

const (
	// FP8 is e4m3 with a float32 scale for each group of channels.
	FP8 DType = iota
	// FP8Pow2 is FP8 with scales that are powers of two.
	FP8Pow2
	// BF16 is the token as it stands.
	BF16
)

// DTypeNames spells each DType as --dtype does.
var DTypeNames = []string{FP8: "fp8", FP8Pow2: "fp8-pow2", BF16: "bf16"}

const (
	// GroupSize is the number of channels that share a scale.
	GroupSize = 128
	// LabelSize is the size of a Label in a row.
	LabelSize = 16
)

// A Label ends each packed row and says where the row came from.
type Label struct {
	Token  uint32
	Pick   uint32 // which of the token's addresses this copy went to
	Source uint32
	Stamp  uint32
}

// Layout places the parts of the two kinds of row.
//
// A packed row is a dispatched token: its channels, their scales (none for
// BF16), and a Label. A wide row is Hidden BF16 values. Rows start on a
// multiple of 16 bytes. Kernels may read and write the padding inside a row's
// stride, but no result may depend on it.
type Layout struct {
	DType        DType
	Hidden       int64
	ScalesAt     int64 // a multiple of 16
	LabelAt      int64 // a multiple of 16
	PackedStride int64
	WideStride   int64
}

// NewLayout lays out rows of hidden channels.
func NewLayout(dtype DType, hidden int) Layout {
	l := Layout{DType: dtype, Hidden: int64(hidden)}
	if dtype == BF16 {
		l.ScalesAt = AlignUp(2*l.Hidden, 16)
		l.LabelAt = l.ScalesAt
	} else {
		l.ScalesAt = AlignUp(l.Hidden, 16)
		l.LabelAt = l.ScalesAt + AlignUp(4*l.Groups(), 16)
	}
	l.PackedStride = stride(l.LabelAt + LabelSize)
	l.WideStride = stride(2 * l.Hidden)
	return l
}

// Groups is the number of scales in an FP8 row.
func (l Layout) Groups() int64 { return (l.Hidden + GroupSize - 1) / GroupSize }

// stride pads long rows to whole cache lines. Short rows would grow too much.
func stride(size int64) int64 {
	if size >= 1024 {
		return AlignUp(size, 64)
	}
	return AlignUp(size, 16)
}

// AlignUp rounds n up to a multiple of unit.
func AlignUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }
