package trace

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
)

// A recording is one sequence's picks: base64, or else lists of numbers.
type recording struct {
	data   []byte
	lists  *lists
	tokens int64 // as its reply counts them; 0 if it does not

	// shape and dtype are set where they came with the data.
	shape []int64
	dtype string
	// flat says that nothing told how many layers there are.
	flat bool
}

func (r *recording) UnmarshalJSON(text []byte) (err error) {
	if text[0] == '{' {
		return r.unmarshalTensor(text)
	}
	if text[0] != '"' {
		return json.Unmarshal(text, &r.lists)
	}
	if bytes.IndexByte(text, '\\') >= 0 {
		err = json.Unmarshal(text, &r.data)
	} else { // decoding directly saves two passes over what may be hundreds of megabytes
		r.data, err = base64.StdEncoding.AppendDecode(nil, text[1:len(text)-1])
	}
	if err != nil {
		return fmt.Errorf("has routed_experts that are truncated or not base64: %w", err)
	}
	return nil
}

// unmarshalTensor reads the object in which Dynamo passes on vLLM's array.
func (r *recording) unmarshalTensor(text []byte) error {
	var tensor struct {
		Data  []byte
		Shape []int64
		DType string
	}
	if err := json.Unmarshal(text, &tensor); err != nil || tensor.Shape == nil {
		return errors.New("has routed_experts that are an object, but not one of base64 data, a shape and a dtype")
	}
	*r = recording{data: tensor.Data, shape: tensor.Shape, dtype: tensor.DType}
	return nil
}

func (r *recording) array(expected Expected) (*array, error) {
	switch {
	case r.lists != nil:
		return r.lists.array()
	case r.shape != nil:
		return r.tensorArray()
	case r.raw():
		return r.rawArray(expected)
	}
	return parseNPY(bytes.NewReader(r.data), int64(len(r.data)))
}

var tensorKinds = map[string]string{
	"int8": "i1", "int16": "i2", "int32": "i4", "int64": "i8", "uint8": "u1", "uint16": "u2", "uint32": "u4",
}

func (r *recording) tensorArray() (*array, error) {
	kind, known := tensorKinds[r.dtype]
	if !known {
		return nil, fmt.Errorf("has routed_experts of dtype %.20q, and expert ids must be integers", r.dtype)
	}
	a, err := newArray(bytes.NewReader(r.data), kind, r.shape)
	if err == nil && (int64(len(r.data))%a.tokenSize() != 0 || int64(len(r.data))/a.tokenSize() != a.tokens) {
		return nil, fmt.Errorf("is truncated: its %d bytes are not an array of %s with the shape %v", len(r.data), r.dtype, r.shape)
	}
	return a, err
}
