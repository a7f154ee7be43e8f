package config

import (
	"cmp"
	"math"
	"strconv"

	"github.com/weft/weft/internal/jsonfile"
)

// Sampling is what a model's makers suggest. A setting that they leave open or turn off is 0.
type Sampling struct {
	Temperature, TopP, MinP, RepeatPenalty float64
	TopK                                   int
}

// What transformers samples with where a file is silent. It leaves its defaults out of the files that it saves, so
// silence may well be the makers' choice.
const (
	defaultTemperature = 1
	defaultTopK        = 50
)

// SamplingOfJSON reads the text of a generation_config.json. A suggestion is only advice, so an odd one is left out.
func SamplingOfJSON(data []byte) Sampling {
	var keys map[string]any
	if jsonfile.Decode(data, &keys) != nil {
		return Sampling{}
	}
	number := func(key string, otherwise float64) float64 {
		value, isThere := keys[key]
		if !isThere {
			return otherwise
		}
		n, _ := value.(float64)
		return n
	}
	s := newSampling(number("temperature", 0), number("top_k", defaultTopK), number("top_p", 0), number("min_p", 0), number("repetition_penalty", 0))
	samples, isStated := keys["do_sample"].(bool)
	if samples && keys["temperature"] == nil {
		s.Temperature = defaultTemperature
	}
	// transformers does not save a temperature without do_sample. Such a file was written by hand, for servers that sample anyway.
	if isStated && !samples || s.Temperature == 0 {
		return Sampling{RepeatPenalty: s.RepeatPenalty}
	}
	return s
}

// Sampling reads general.sampling, which llama.cpp's converter copies from generation_config.json without do_sample.
func (f *GGUF) Sampling() Sampling {
	number := func(key string) float64 {
		value, _ := f.file.Float("general.sampling." + key) // 0 if it is missing or no number
		// The file has a float32, whose 0.7 would show as 0.699999988079071.
		value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', -1, 32), 64)
		return value
	}
	s := newSampling(number("temp"), number("top_k"), number("top_p"), number("min_p"), number("penalty_repeat"))
	if _, err := f.file.Float("general.sampling.temp"); err != nil && cmp.Or(float64(s.TopK), s.TopP, s.MinP) != 0 {
		s.Temperature = defaultTemperature
	}
	if s.Temperature == 0 {
		return Sampling{RepeatPenalty: s.RepeatPenalty}
	}
	return s
}

// newSampling leaves out the settings that do nothing or make no sense.
func newSampling(temperature, topK, topP, minP, repeatPenalty float64) Sampling {
	const largest = 100 // temperature or penalty
	below := func(value, limit float64) float64 {
		if value > 0 && value < limit {
			return value
		}
		return 0
	}
	if repeatPenalty == 1 {
		repeatPenalty = 0
	}
	return Sampling{
		Temperature: below(temperature, largest), TopK: int(below(topK, math.MaxInt32)), TopP: below(topP, 1), MinP: below(minP, 1),
		RepeatPenalty: below(repeatPenalty, largest),
	}
}
