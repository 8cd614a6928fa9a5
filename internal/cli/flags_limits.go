package cli

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"epbench/internal/config"
	"epbench/internal/figures"
)

// limitFlags make a run an acceptance test.
var limitFlags = []flag{
	{"max-p99", "", "exit 3 if a 99th percentile is above this: microseconds, or a duration such as 2ms", one,
		into(latencyLimit, func(c *config.Case) *time.Duration { return &c.MaxP99 })},
	{"min-bandwidth", "", "exit 3 below this many logical GB/s; also takes forms such as 300Gbit/s, off_rank:40 or off_node:40", one,
		into(bandwidthLimit, func(c *config.Case) *config.Bandwidth { return &c.MinBandwidth })},
	{"fail-on", "", failOnUsage, repeated, into(failConditions, func(c *config.Case) *[]string { return &c.FailOn })},
}

var (
	failOnUsage    = "exit 3 if a record is any of these, in a comma list: " + spell(figures.Conditions())
	failConditions = listOf(oneOf(figures.Conditions()...))
)

// latencyLimit takes a bare number in the unit of the figures.
func latencyLimit(value string) (time.Duration, error) {
	value = strings.Join(strings.Fields(value), "")
	if micros, err := strconv.ParseFloat(value, 64); err == nil {
		value = strconv.FormatFloat(micros, 'f', -1, 64) + "us"
	}
	limit, err := time.ParseDuration(value)
	if err != nil || limit <= 0 {
		return 0, errors.New("must be microseconds or a duration such as 2ms, above 0")
	}
	return limit, nil
}

// bandwidthLimit is case-sensitive in units, since Gb and GB differ eightfold.
func bandwidthLimit(value string) (limit config.Bandwidth, err error) {
	limit.Of, value = config.Logical, strings.Join(strings.Fields(value), "")
	if of, rest, found := strings.Cut(value, ":"); found {
		if limit.Of, err = oneOf(config.Logical, config.OffRank, config.OffNode)(strings.ReplaceAll(of, "-", "_")); err != nil {
			return limit, errors.New("before the colon it " + err.Error())
		}
		value = rest
	}
	number := strings.TrimRight(value, "GMBbitps/")
	unit, known := map[string]float64{"": 1, "GB/s": 1, "MB/s": 1e-3, "Gbit/s": 0.125, "Gb/s": 0.125, "Gbps": 0.125}[value[len(number):]]
	amount, err := strconv.ParseFloat(number, 64)
	if err != nil || !known || !(amount > 0) || math.IsInf(amount, 0) {
		return limit, errors.New("must be GB/s above 0, or have a unit: 40GB/s, 500MB/s or 320Gbit/s")
	}
	limit.GBPerSecond = amount * unit
	return limit, nil
}
