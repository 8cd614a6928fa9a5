package trace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

const npyMagic = "\x93NUMPY"

// The header is read here because npyio's reader panics on a damaged one.
var (
	descrPattern   = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([^'"]*)['"]`)
	orderPattern   = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapePattern   = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
	integerPattern = regexp.MustCompile(`^([<>|=]?)([iu][1248])$`)
)

// parseNPY reads the header, and makes sure that all the data is there.
func parseNPY(file io.ReaderAt, size int64) (*array, error) {
	header, start, err := readHeader(file, size)
	if err != nil {
		return nil, err
	}
	descr, order, dimensions := descrPattern.FindSubmatch(header), orderPattern.FindSubmatch(header), shapePattern.FindSubmatch(header)
	if descr == nil || order == nil || dimensions == nil {
		return nil, fmt.Errorf("has a .npy header that is damaged or not a plain array's: %.80q", header)
	}
	kind := integerPattern.FindSubmatch(descr[1])
	if kind == nil {
		return nil, fmt.Errorf("holds values of type %.20q, and expert ids must be integers", descr[1])
	}
	var shape []int64
	for text := range strings.FieldsSeq(strings.ReplaceAll(string(dimensions[1]), ",", " ")) {
		length, err := strconv.ParseInt(text, 10, 64)
		if err != nil || length < 0 {
			return nil, fmt.Errorf("has a damaged .npy header, whose shape is %.80q", dimensions[1])
		}
		shape = append(shape, length)
	}
	a, err := newArray(io.NewSectionReader(file, start, size-start), string(kind[2]), shape)
	if err != nil {
		return nil, err
	}
	a.bigEndian, a.fortran = string(kind[1]) == ">", string(order[1]) == "True"

	switch tokens := (size - start) / a.tokenSize(); {
	case tokens < a.tokens:
		return nil, fmt.Errorf("is truncated: its header promises %d tokens, and its %d bytes of data are enough for %d", a.tokens, size-start, tokens)
	case size-start > a.tokens*a.tokenSize():
		return nil, fmt.Errorf("has %d bytes after its array; save one array to a file", size-start-a.tokens*a.tokenSize())
	}
	return a, nil
}

func readHeader(file io.ReaderAt, size int64) (header []byte, end int64, err error) {
	const longest = 1 << 16
	truncated := errors.New("is truncated: it ends within its .npy header")
	var preamble [12]byte
	if size < int64(len(preamble)) {
		return nil, 0, truncated
	}
	if _, err := file.ReadAt(preamble[:], 0); err != nil {
		return nil, 0, err
	}
	start, length := int64(12), int64(binary.LittleEndian.Uint32(preamble[8:]))
	switch version := preamble[len(npyMagic)]; version {
	case 1:
		start, length = 10, length&0xffff
	case 2, 3:
	default:
		return nil, 0, fmt.Errorf("is in version %d of the .npy format, and only 1 to 3 are known", version)
	}
	if start+length > size {
		return nil, 0, truncated
	}
	header = make([]byte, min(length, longest))
	_, err = file.ReadAt(header, start)
	return header, start + length, err
}
