package cli

import (
	"errors"
	"fmt"
	"math"
	"os"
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
		for _, word := range words {
			if strings.EqualFold(word, strings.TrimSpace(value)) {
				return word, nil
			}
		}
		return "", notOneOf(words)
	}
}

// notOneOf keeps the words, so that completion can learn them from a flag itself.
type notOneOf []string

func (words notOneOf) Error() string { return "must be " + spell(words) }

// spell gives "a, b or c".
func spell(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

// number reads a whole number. K, M and G after it stand for powers of 1024, as in perftest and nccl-tests.
func number(value string) (n uint64, ok bool) {
	digits := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(value)), "+")
	shift := 0
	for i, suffix := range []string{"K", "M", "G"} {
		if rest, found := strings.CutSuffix(digits, suffix); found {
			digits, shift = strings.TrimSpace(rest), 10*(i+1)
			break
		}
	}
	n, err := strconv.ParseUint(digits, 10, 64-shift)
	return n << shift, err == nil
}

// whole is for limits that are not negative.
func whole(least, most int) func(string) (int, error) {
	return func(value string) (int, error) {
		n, ok := number(value)
		if !ok || n < uint64(least) || n > uint64(most) {
			return 0, fmt.Errorf("must be a whole number from %d to %d", least, most)
		}
		return int(n), nil
	}
}

func listOf[T any](parse func(string) (T, error)) func(string) ([]T, error) {
	return func(value string) (items []T, err error) {
		texts, err := splitList(value)
		if err != nil {
			return nil, err
		}
		for _, text := range texts {
			item, err := parse(text)
			if err != nil {
				return nil, fmt.Errorf("value %d %w", len(items)+1, err)
			}
			items = append(items, item)
		}
		return items, nil
	}
}

// deviceName drops port 1, which is the default.
func deviceName(value string) (string, error) {
	if name := strings.TrimSuffix(strings.TrimSpace(value), ":1"); name != "" {
		return name, nil
	}
	return "", errors.New("must be a device's name, such as mlx5_0")
}

func onOrOff(value string) (bool, error) {
	yes := []string{"1", "true", "yes", "on"}
	word, err := oneOf(append(yes, "0", "false", "no", "off")...)(value)
	if err != nil {
		return false, errors.New("must be true or false")
	}
	return slices.Contains(yes, word), nil
}

func folder(value string) (string, error) {
	if info, err := os.Stat(value); err != nil || !info.IsDir() {
		return "", errors.New("must be a folder")
	}
	return value, nil
}

func seed(value string) (uint64, error) {
	n, ok := number(value)
	if !ok {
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

const injectionForms = "corrupt:RANK, kill:RANK, hang:RANK, delay:RANK:DURATION or stall:RANK:DURATION:EVERY"

func injections(value string) (all config.Injections, err error) {
	for text := range strings.SplitSeq(value, ",") {
		i, err := injection(text)
		if err != nil {
			return nil, err
		}
		all = append(all, i)
	}
	return all, nil
}

func injection(value string) (i config.Injection, err error) {
	partsOf := map[string]int{config.Corrupt: 2, config.Kill: 2, config.Hang: 2, config.Delay: 3, config.Stall: 4}
	parts := strings.Split(value, ":")
	i.Kind = strings.ToLower(strings.TrimSpace(parts[0]))
	if len(parts) != partsOf[i.Kind] {
		return i, errors.New("must be " + injectionForms)
	}
	if i.Rank, err = whole(0, config.MaxRanks-1)(parts[1]); err != nil {
		return i, fmt.Errorf("its rank %w", err)
	}
	if len(parts) > 2 {
		if i.Delay, err = duration(0)(parts[2]); err != nil {
			return i, fmt.Errorf("its delay %w", err)
		}
	}
	if len(parts) > 3 {
		if i.Every, err = whole(1, config.MaxSteps)(parts[3]); err != nil {
			return i, fmt.Errorf("its interval in steps %w", err)
		}
	}
	return i, nil
}

// byteSize is a number that may end in B or iB.
func byteSize(most int64) func(string) (int64, error) {
	return func(value string) (int64, error) {
		text := strings.ToUpper(strings.TrimSpace(value))
		n, ok := number(strings.TrimSuffix(strings.TrimSuffix(text, "IB"), "B"))
		if !ok || n < 1 || n > uint64(most) {
			return 0, fmt.Errorf("must be a number of bytes from 1 to %dM, such as 8, 4K or 1M", most>>20)
		}
		return int64(n), nil
	}
}
