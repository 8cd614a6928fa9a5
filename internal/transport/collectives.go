package transport

import (
	"encoding/binary"
	"encoding/json"
)

// Alltoall gives each rank its element of parts, and returns theirs for this one.
// T must have a fixed size.
func Alltoall[T any](group Group, parts []T) ([]T, error) {
	encoded := make([][]byte, len(parts))
	for rank, part := range parts {
		var err error
		if encoded[rank], err = binary.Append(nil, binary.LittleEndian, part); err != nil {
			return nil, err
		}
	}
	return decodeEach[T](group.Alltoall(encoded))
}

// Allgather returns every rank's value. T must have a fixed size.
func Allgather[T any](group Group, value T) ([]T, error) {
	encoded, err := binary.Append(nil, binary.LittleEndian, value)
	if err != nil {
		return nil, err
	}
	return decodeEach[T](group.Allgather(encoded))
}

// AllgatherJSON is Allgather for values of any size. A rank that is not running has the zero value.
func AllgatherJSON[T any](group interface {
	Allgather([]byte) ([][]byte, error)
}, value T) ([]T, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	parts, err := group.Allgather(encoded)
	if err != nil {
		return nil, err
	}
	values := make([]T, len(parts))
	for rank, part := range parts {
		if len(part) == 0 {
			continue
		}
		if err := json.Unmarshal(part, &values[rank]); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func decodeEach[T any](parts [][]byte, err error) ([]T, error) {
	if err != nil {
		return nil, err
	}
	values := make([]T, len(parts))
	for rank, part := range parts {
		if _, err := binary.Decode(part, binary.LittleEndian, &values[rank]); err != nil {
			return nil, err
		}
	}
	return values, nil
}
