package main

import (
	"cmp"
	"errors"
	"flag"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/llm"
)

func addGenerateFlags(fs *flag.FlagSet, opt *llm.GenerateOptions) {
	fs.IntVar(&opt.MaxTokens, "n", 0, "the most `tokens` to generate (default until the model stops)")
	fs.Float64Var(&opt.Temperature, "temp", 0, "the sampling temperature; 0 is greedy")
	fs.IntVar(&opt.TopK, "top-k", 0, "sample from this many of the likeliest tokens")
	fs.Float64Var(&opt.TopP, "top-p", 1, "sample from the tokens that hold this share of the probability")
	fs.Float64Var(&opt.MinP, "min-p", 0, "sample from the tokens at least this fraction as likely as the best")
	fs.Float64Var(&opt.RepeatPenalty, "repeat-penalty", 1, "divides the logits of the tokens seen so far")
	fs.Float64Var(&opt.PresencePenalty, "presence-penalty", 0, "taken from the logit of each token in the answer")
	fs.Float64Var(&opt.FrequencyPenalty, "frequency-penalty", 0, "taken from it for each time that it appears")
	fs.Func("seed", "an `integer` that makes sampling repeatable", func(s string) error {
		seed, err := strconv.ParseInt(s, 10, 64)
		opt.Seed = &seed
		return err
	})
	fs.Func("stop", "end the answer before this `text`; may be repeated", func(s string) error {
		opt.Stop = append(opt.Stop, s)
		return nil
	})
}

// checkSampling reports the commonest slips as wrong usage, by the flag's name and before a model is loaded.
func checkSampling(opt *llm.GenerateOptions) error {
	if opt.MaxTokens < 0 || opt.TopK < 0 || !(opt.Temperature >= 0 && opt.RepeatPenalty >= 0) {
		return usagef("-n, -temp, -top-k and -repeat-penalty cannot be negative")
	}
	if !(min(opt.TopP, opt.MinP) >= 0 && max(opt.TopP, opt.MinP) <= 1) {
		return usagef("-top-p and -min-p go from 0 to 1")
	}
	return nil
}

func addReasoningFlags(fs *flag.FlagSet, r *llm.Reasoning) {
	fs.Func("reasoning", "the `effort` of a model that thinks first: off, low, medium or high (default as it was trained)", func(s string) error {
		if !slices.Contains([]string{"off", "low", "medium", "high"}, s) {
			return errors.New("use off, low, medium or high")
		}
		if r.Off, r.Effort = s == "off", s; r.Off {
			r.Effort = ""
		}
		return nil
	})
	fs.IntVar(&r.Budget, "reasoning-budget", 0, "the most `tokens` of reasoning (default no limit)")
}

// samplingFlag is a flag with the value that a model suggests for it.
type samplingFlag struct{ name, value string }

func suggestedFlags(s llm.Sampling) (flags []samplingFlag) {
	add := func(name string, value float64) {
		if value != 0 {
			flags = append(flags, samplingFlag{name, strconv.FormatFloat(value, 'f', -1, 64)})
		}
	}
	add("temp", s.Temperature)
	add("top-k", float64(s.TopK))
	add("top-p", s.TopP)
	add("min-p", s.MinP)
	add("repeat-penalty", s.RepeatPenalty)
	return flags
}

// takeSuggestions sets the sampling flags that were not given. GenerateOptions.SuggestedSampling would overrule "-temp 0".
func takeSuggestions(fs *flag.FlagSet, s llm.Sampling) error {
	given := map[string]bool{}
	fs.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for _, f := range suggestedFlags(s) {
		if given[f.name] {
			continue
		}
		if err := fs.Set(f.name, f.value); err != nil {
			return err
		}
	}
	return nil
}

// samplingText gives a model's suggestions as flags.
func samplingText(s llm.Sampling) string {
	var words []string
	for _, f := range suggestedFlags(s) {
		words = append(words, "-"+f.name, f.value)
	}
	return cmp.Or(strings.Join(words, " "), "greedy")
}
