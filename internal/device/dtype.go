package device

import "fmt"

// DType is the form in which a token is dispatched. It indexes the table of formats.
type DType int

const (
	// FP8 is e4m3 with a float32 scale for each group of channels.
	FP8 DType = iota
	// FP8Pow2 is FP8 with scales that are powers of two.
	FP8Pow2
	// BF16 is the token as it stands.
	BF16
	// MXFP8 is e4m3 with an E8M0 scale for 32 channels.
	MXFP8
	// NVFP4 is e2m1, two to a byte, with an e4m3 scale for 16 channels.
	NVFP4
)

// GroupSize is the number of channels that share a scale in FP8.
const GroupSize = 128

// A Format is the layout of a dispatched token. Quantising is left to the kernels and the checker, each of
// which refuses a DType that it does not know.
type Format struct {
	// Name is the value of --dtype.
	Name        string
	ChannelBits int
	// Each GroupSize channels share a scale of ScaleBytes. Both are 0 without scales.
	GroupSize, ScaleBytes int
	// Prequantised tokens are quantised before dispatch, which only moves their bytes. No kernel knows their arithmetic.
	Prequantised bool
}

var formats = []Format{
	FP8:     {Name: "fp8", ChannelBits: 8, GroupSize: GroupSize, ScaleBytes: 4},
	FP8Pow2: {Name: "fp8-pow2", ChannelBits: 8, GroupSize: GroupSize, ScaleBytes: 4},
	BF16:    {Name: "bf16", ChannelBits: 16},
	MXFP8:   {Name: "mxfp8", ChannelBits: 8, GroupSize: 32, ScaleBytes: 1, Prequantised: true},
	NVFP4:   {Name: "nvfp4", ChannelBits: 4, GroupSize: 16, ScaleBytes: 1, Prequantised: true},
}

// DTypeNames spells each DType as --dtype does.
var DTypeNames = func() (names []string) {
	for _, format := range formats {
		names = append(names, format.Name)
	}
	return names
}()

// KernelDTypes are those that a device's Scatter takes.
var KernelDTypes = []DType{FP8, FP8Pow2, BF16}

// Format returns the dtype's entry in the table.
func (d DType) Format() Format { return formats[d] }

func (d DType) String() string {
	if int(d) >= len(formats) {
		return fmt.Sprint("dtype ", int(d))
	}
	return formats[d].Name
}

// DataBytes is the size of a token's channels.
func (f Format) DataBytes(hidden int) int64 { return (int64(hidden)*int64(f.ChannelBits) + 7) / 8 }

// Groups is the number of a token's scales. The last group may be short.
func (f Format) Groups(hidden int) int64 {
	if f.GroupSize == 0 {
		return 0
	}
	return int64((hidden + f.GroupSize - 1) / f.GroupSize)
}

// ScalesBytes is the size of all of a token's scales.
func (f Format) ScalesBytes(hidden int) int64 { return f.Groups(hidden) * int64(f.ScaleBytes) }

// LogicalBytes is what one copy of a token counts for in each half. It follows
// NIXL and DeepEP, which count a header only in rows that have scales.
func (f Format) LogicalBytes(hidden int) (dispatch, combine int64) {
	dispatch = f.DataBytes(hidden)
	if f.GroupSize != 0 {
		dispatch += f.ScalesBytes(hidden) + LabelSize
	}
	return dispatch, 2 * int64(hidden)
}
