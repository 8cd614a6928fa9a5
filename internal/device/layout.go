package device

// LabelSize is the size of a Label in a row.
const LabelSize = 16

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
	format := dtype.Format()
	l := Layout{DType: dtype, Hidden: int64(hidden)}
	l.ScalesAt = AlignUp(format.DataBytes(hidden), 16)
	l.LabelAt = l.ScalesAt + AlignUp(format.ScalesBytes(hidden), 16)
	l.PackedStride = stride(l.LabelAt + LabelSize)
	l.WideStride = stride(2 * l.Hidden)
	return l
}

// ForScatter is the layout to give Scatter, whose WideStride is that of its input. A prequantised
// token goes through the kernel for BF16, which copies any bytes: its data and scales pass for channels.
func (l Layout) ForScatter() Layout {
	if !l.DType.Format().Prequantised {
		return l
	}
	return NewLayout(BF16, int(l.LabelAt/2))
}

// Groups is the number of scales in a row.
func (l Layout) Groups() int64 { return l.DType.Format().Groups(int(l.Hidden)) }

// stride pads long rows to whole cache lines. Short rows would grow too much.
func stride(size int64) int64 {
	if size >= 1024 {
		return AlignUp(size, 64)
	}
	return AlignUp(size, 16)
}

// AlignUp rounds n up to a multiple of unit.
func AlignUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }
