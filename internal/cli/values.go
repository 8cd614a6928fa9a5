package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"epbench/internal/config"
	"epbench/internal/device"
)

// Each parser's error says what a value must be, to follow the flag and its value.

func verbatim(value string) (string, error) { return value, nil }

func oneOf(words ...string) func(string) (string, error) {
	return func(value string) (string, error) {
		if word := strings.ToLower(strings.TrimSpace(value)); slices.Contains(words, word) {
			return word, nil
		}
		return "", errors.New("must be " + spell(words))
	}
}

// spell gives "a, b or c".
func spell(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

func whole(least, most int) func(string) (int, error) {
	return func(value string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(value))
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("must be a whole number from %d to %d", least, most)
		}
		return n, nil
	}
}

func listOf(parse func(string) (int, error)) func(string) ([]int, error) {
	return func(value string) (numbers []int, err error) {
		for item := range strings.SplitSeq(value, ",") {
			n, err := parse(item)
			if err != nil {
				return nil, fmt.Errorf("value %d %w", len(numbers)+1, err)
			}
			numbers = append(numbers, n)
		}
		return numbers, nil
	}
}

func seed(value string) (uint64, error) {
	n, err := strconv.ParseUint(strings.TrimSpace(value), 10, 64)
	if err != nil {
		return 0, errors.New("must be a whole number from 0 to 2^64-1")
	}
	return n, nil
}

func share(value string) (float64, error) {
	x, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
	if err != nil || math.IsNaN(x) || x < 0 || x > 1 {
		return 0, errors.New("must be a number from 0 to 1")
	}
	return x, nil
}

func dtype(value string) (device.DType, error) {
	name, err := oneOf(device.DTypeNames...)(value)
	return device.DType(slices.Index(device.DTypeNames, name)), err
}

// duration takes a bare number for seconds.
func duration(least time.Duration) func(string) (time.Duration, error) {
	return func(value string) (time.Duration, error) {
		value = strings.TrimSpace(value)
		if _, err := strconv.ParseFloat(value, 64); err == nil {
			value += "s"
		}
		d, err := time.ParseDuration(value)
		if err != nil || d < least || d > config.MaxDuration {
			return 0, fmt.Errorf("must be seconds or a duration such as 500ms, from %v to %gh", least, config.MaxDuration.Hours())
		}
		return d, nil
	}
}

func injection(value string) (i config.Injection, err error) {
	parts := strings.Split(value, ":")
	i.Kind, err = oneOf(config.Corrupt, config.Kill, config.Hang, config.Delay)(parts[0])
	if err != nil || i.Kind == config.Delay && len(parts) != 3 || i.Kind != config.Delay && len(parts) != 2 {
		return i, errors.New("must be corrupt:RANK, kill:RANK, hang:RANK or delay:RANK:DURATION")
	}
	if i.Rank, err = whole(0, config.MaxRanks-1)(parts[1]); err != nil {
		return i, fmt.Errorf("its rank %w", err)
	}
	if i.Kind == config.Delay {
		if i.Delay, err = duration(0)(parts[2]); err != nil {
			return i, fmt.Errorf("its delay %w", err)
		}
	}
	return i, nil
}
