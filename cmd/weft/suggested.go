package main

import (
	"strconv"

	"github.com/weft/weft/llm"
)

// samplingFlag is a flag of "weft run" with the value that a model suggests for it, or 0.
type samplingFlag struct {
	name  string
	value float64
}

func (f samplingFlag) text() string { return strconv.FormatFloat(f.value, 'f', -1, 64) }

func samplingFlags(s llm.Sampling) []samplingFlag {
	return []samplingFlag{
		{"temp", s.Temperature}, {"top-k", float64(s.TopK)}, {"top-p", s.TopP}, {"min-p", s.MinP}, {"repeat-penalty", s.RepeatPenalty},
	}
}
