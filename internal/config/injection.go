package config

import (
	"fmt"
	"time"
)

// The kinds of Injection.
const (
	Corrupt = "corrupt"
	Kill    = "kill"
	Hang    = "hang"
	Delay   = "delay"
)

// An Injection is a fault planted in one rank to prove an alarm.
type Injection struct {
	Kind  string // empty for none
	Rank  int
	Delay time.Duration
}

// String spells the injection as --inject does.
func (i Injection) String() string {
	switch i.Kind {
	case "":
		return ""
	case Delay:
		return fmt.Sprintf("%s:%d:%v", i.Kind, i.Rank, i.Delay)
	}
	return fmt.Sprintf("%s:%d", i.Kind, i.Rank)
}
